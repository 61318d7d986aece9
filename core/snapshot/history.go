package snapshot

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/internal/pace"
	"github.com/tenterhook/tenterhook/core/symptom"
)

// A few pods and the end of their logs say as much as all would.
const (
	maxWitnesses = 3
	logLines     = 200
	logBytes     = 256 << 10
	// lookTimeout bounds a read that a kubelet, a converter or an authorizer may hold up.
	lookTimeout = 20 * time.Second
)

// readHistory adds a workload's revisions, its owner, and why it lacks pods.
func (r *Reader) readHistory(ctx context.Context, workload *Workload, pods []*Pod) {
	if workload.Owner != nil {
		r.readOwner(ctx, workload)
	}
	if workload.Kind != "Deployment" {
		r.readControllerRevisions(ctx, workload)
		// Only ReplicaSets keep the refusal in their status.
		if len(pods) < int(workload.Replicas) {
			if events := r.readEvents(ctx, workload.Meta, "FailedCreate"); len(events) > 0 {
				workload.Blocked = &events[0]
			}
		}
		return
	}
	refusals := map[string]*Notice{}
	query := api.Query{
		Resource:  appsv1.SchemeGroupVersion.WithResource("replicasets"),
		Namespace: workload.Namespace,
		Labels:    metav1.FormatLabelSelector(workload.Selector),
	}
	_ = r.list(ctx, query, func(object metav1.Object) {
		set := object.(*appsv1.ReplicaSet)
		if owner := metav1.GetControllerOfNoCopy(set); owner == nil || owner.UID != workload.UID {
			return
		}
		number, _ := strconv.Atoi(set.Annotations["deployment.kubernetes.io/revision"])
		workload.addRevision(set.Name, number, &set.Spec.Template.Spec)
		for _, condition := range set.Status.Conditions {
			if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue {
				refusals[set.Name] = noticeOf(condition.Message)
			}
		}
	})
	if len(workload.Revisions) > 0 {
		workload.Blocked = refusals[workload.Revisions[0].Name]
	}
}

// readControllerRevisions adds the history of a StatefulSet or a DaemonSet. It only
// saves a person naming an image, so it asks for no permission when it fails.
func (r *Reader) readControllerRevisions(ctx context.Context, workload *Workload) {
	query := api.Query{
		Resource:  appsv1.SchemeGroupVersion.WithResource("controllerrevisions"),
		Namespace: workload.Namespace,
		Labels:    metav1.FormatLabelSelector(workload.Selector),
	}
	_ = r.api.List(ctx, query, func(object metav1.Object) {
		revision := object.(*appsv1.ControllerRevision)
		var then appsv1.DaemonSet // Both kinds keep their template in the same place.
		if owner := metav1.GetControllerOfNoCopy(revision); owner != nil && owner.UID == workload.UID && json.Unmarshal(revision.Data.Raw, &then) == nil {
			workload.addRevision(revision.Name, int(revision.Revision), &then.Spec.Template.Spec)
		}
	})
}

func (w *Workload) addRevision(name string, number int, spec *corev1.PodSpec) {
	revision := Revision{Name: name, Number: number, Images: map[string]string{}}
	for _, container := range spec.Containers {
		revision.Images[container.Name] = container.Image
	}
	i, _ := slices.BinarySearchFunc(w.Revisions, number, func(r Revision, number int) int { return number - r.Number })
	w.Revisions = slices.Insert(w.Revisions, i, revision)
}

// readOwner finds the fields of a workload's owner that name its images. It
// only improves advice, so it asks for no permission when it fails.
func (r *Reader) readOwner(ctx context.Context, workload *Workload) {
	owner := workload.Owner
	gv, _ := schema.ParseGroupVersion(owner.APIVersion)
	if gv.Group == "" {
		return
	}
	resources, _ := r.api.Resources(ctx, gv)
	i := slices.IndexFunc(resources, func(r metav1.APIResource) bool { return r.Kind == owner.Kind && !strings.Contains(r.Name, "/") })
	if i < 0 {
		return
	}
	query := api.Query{Resource: gv.WithResource(resources[i].Name), Custom: true, Once: true}
	if resources[i].Namespaced {
		query.Namespace = workload.Namespace
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	object, err := r.api.Get(ctx, query, owner.Name)
	if err != nil {
		return
	}
	owner.ImageFields = map[string][]string{}
	eachString(object.(*unstructured.Unstructured).Object["spec"], "spec", func(field, value string) {
		for _, container := range workload.Template.Containers {
			// An owner may hold the repository and leave the tag to its operator.
			rest, ok := strings.CutPrefix(container.Image, value)
			if ok && value != "" && (rest == "" || rest[0] == ':' || rest[0] == '@') {
				owner.ImageFields[container.Image] = append(owner.ImageFields[container.Image], field)
			}
		}
	})
	for _, fields := range owner.ImageFields {
		slices.Sort(fields)
	}
}

func eachString(value any, field string, visit func(field, value string)) {
	switch v := value.(type) {
	case string:
		visit(field, v)
	case map[string]any:
		for key, item := range v {
			eachString(item, field+"."+key, visit)
		}
	case []any:
		for i, item := range v {
			eachString(item, field+"["+strconv.Itoa(i)+"]", visit)
		}
	}
}

// readNotices adds what the kubelet and the programs say of some pods, the
// unready ones first.
func (r *Reader) readNotices(ctx context.Context, pods []*Pod) {
	seen := map[string]int{}
	witnesses := Filter(slices.Concat(
		Filter(pods, func(p *Pod) bool { return !p.Ready }),
		Filter(pods, func(p *Pod) bool { return p.Ready }),
	), func(p *Pod) bool {
		seen[p.Workload]++
		return seen[p.Workload] <= maxWitnesses
	})
	pace.Each(width, witnesses, func(pod *Pod) {
		if !pod.Running() {
			pod.Notices = slices.DeleteFunc(r.readEvents(ctx, pod.Meta, "FailedMount"), func(n Notice) bool {
				return n.Symptom == symptom.RootCAMissing && r.hasRootCA(ctx, pod.Namespace)
			})
		}
		for _, status := range pod.Statuses {
			if status.Running || status.ExitCode != nil {
				r.readLog(ctx, pod, status.Name, false)
			}
			// A container that has just been restarted has not complained yet.
			if status.Restarts > 0 && !pod.Ready {
				r.readLog(ctx, pod, status.Name, true)
			}
		}
		for _, notice := range pod.Notices {
			if notice.Secret != "" && (pod.Spec.Mount(notice.Secret) != nil || tlsWords.MatchString(notice.Secret)) {
				r.readSecret(ctx, pod.Namespace, notice.Secret)
			}
		}
	})
}

// RootCA is the ConfigMap that every namespace gets and every pod mounts.
const RootCA = "kube-root-ca.crt"

// hasRootCA tells an event from a namespace's first moments from a lasting fault.
func (r *Reader) hasRootCA(ctx context.Context, namespace string) bool {
	_, err := r.api.Get(ctx, api.Core("configmaps", namespace), RootCA)
	if err != nil && !apierrors.IsNotFound(err) {
		r.snap.Miss(Failed("ConfigMap "+namespace+"/"+RootCA, err, "get", "configmaps", namespace))
	}
	return err == nil
}

// readEvents returns an object's events of one reason, newest first.
func (r *Reader) readEvents(ctx context.Context, object Meta, reason string) []Notice {
	query := api.Core("events", object.Namespace)
	query.Fields = fields.Set{"involvedObject.uid": string(object.UID), "reason": reason}.String()
	var events []*corev1.Event
	_ = r.list(ctx, query, func(object metav1.Object) { events = append(events, object.(*corev1.Event)) })
	slices.SortStableFunc(events, func(a, b *corev1.Event) int { return b.LastTimestamp.Compare(a.LastTimestamp.Time) })
	var notices []Notice
	for _, event := range events {
		notices = append(notices, *noticeOf(event.Message))
	}
	return distinct(notices)
}

// complaint matches Go's and Kubernetes' own words in a log line. The rest of
// the line is the program's, could be anything, and is dropped.
var complaint = regexp.MustCompile(`tls: failed to (?:find (?:any|certificate) PEM data in \w+ input|find PEM block with type ending in "PRIVATE KEY"|parse private key)` +
	`|tls: (?:private key (?:type )?does not match public key|found a certificate rather than a key)` +
	`|remote error: tls: (?:bad|unknown|expired) certificate` +
	`|open /[\w./-]+(?:\.crt|\.key|\.pem|/cert|/key): no such file or directory` +
	`|(?:flag provided but not defined|unknown flag): --?[a-z][a-z-]{0,62}|bind: address already in use` +
	`|[Ss]ecrets? "[a-z0-9.-]{1,253}" not found`)

func (r *Reader) readLog(ctx context.Context, pod *Pod, container string, previous bool) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	stream, err := r.api.Request(http.MethodGet, api.Core("pods", pod.Namespace), pod.Name, "log").
		Param("container", container).Param("previous", strconv.FormatBool(previous)).
		Param("tailLines", strconv.Itoa(logLines)).Param("limitBytes", strconv.Itoa(logBytes)).
		Stream(ctx)
	if err != nil {
		// The kubelet answers 400 or 404 for a container that has come or gone since.
		if !apierrors.IsBadRequest(err) && !apierrors.IsNotFound(err) {
			r.snap.Miss(Failed("logs of pod "+pod.Namespace+"/"+pod.Name, err, "get", "pods/log", pod.Namespace))
		}
		return
	}
	defer stream.Close()
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, logBytes+1)
	for lines.Scan() {
		if text := complaint.FindString(strings.ReplaceAll(lines.Text(), `\"`, `"`)); text != "" {
			if notice := noticeOf(text); !slices.Contains(pod.Notices, *notice) {
				pod.Notices = append(pod.Notices, *notice)
			}
		}
	}
}
