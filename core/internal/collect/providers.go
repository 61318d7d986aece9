package collect

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/internal/pace"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// maxSearchedSecrets bounds the search in a namespace full of certificates.
const maxSearchedSecrets = 24

// maxReviewedHooks bounds the access reviews in a namespace full of broken backends.
const maxReviewedHooks = 4

// readProviders adds a namespace's cert-manager Certificates, and whatever the
// suspects' injection annotations point at.
func (r *Reader) readProviders(ctx context.Context, namespace string, suspects []backend.Suspect) {
	namespaces := []string{namespace}
	for _, suspect := range suspects {
		for _, hook := range suspect.Hooks {
			if in, _, ok := strings.Cut(hook.Meta.Annotations[snapshot.InjectFromCertificate], "/"); ok && in != "" {
				namespaces = append(namespaces, in)
			}
			if in, name, ok := strings.Cut(hook.Meta.Annotations[snapshot.InjectFromSecret], "/"); ok && in != "" && name != "" {
				r.readSecret(ctx, in, name)
			}
		}
	}
	if !r.snap.Platform.CertManager {
		return
	}
	resource, _ := meta.UnsafeGuessKindToResource(CertificateKind)
	for _, namespace := range lists.Distinct(namespaces) {
		query := api.Query{Resource: resource, Namespace: namespace, Custom: true, Once: true}
		if r.list(ctx, query, func(object metav1.Object) { r.snap.Add(object, nil) }) == nil {
			r.snap.within(namespace, func(n *snapshot.Namespace) { n.CertificatesKnown = true })
		}
	}
}

// searchSecrets reads the Secrets that a program may take through the API, or
// that may hold a missing link of its chain. It goes by type and name, so that
// no other Secret is read.
func (r *Reader) searchSecrets(ctx context.Context, namespace string, suspects []backend.Suspect, workloads []*snapshot.Workload) {
	var stems, words []string
	for _, suspect := range suspects {
		stems = append(stems, suspect.Service.Name)
	}
	for _, workload := range workloads {
		stems = append(stems, workload.Name)
		words = append(words, workload.Template.Words...)
	}
	likeness := map[string]int{}
	for _, secretType := range []corev1.SecretType{corev1.SecretTypeTLS, corev1.SecretTypeOpaque} {
		query := api.Core("secrets", namespace)
		query.Metadata, query.Fields = true, "type="+string(secretType)
		err := r.list(ctx, query, func(object metav1.Object) {
			name := object.GetName()
			mounted := slices.ContainsFunc(workloads, func(w *snapshot.Workload) bool { return podspec.MountOf(&w.Template, name) != nil })
			if secretType != corev1.SecretTypeTLS && !tlsWords.MatchString(name) && !chainWords.MatchString(name) && !mounted {
				return
			}
			likeness[name] = 0
			for _, sign := range []bool{
				mounted, slices.Contains(words, name), backend.WebhookName.MatchString(name), chainWords.MatchString(name),
				slices.ContainsFunc(stems, func(stem string) bool { return strings.Contains(name, stem) }),
			} {
				if sign {
					likeness[name]++
				}
			}
		})
		if err != nil {
			return
		}
	}
	names := slices.SortedFunc(maps.Keys(likeness), func(a, b string) int { return cmp.Or(likeness[b]-likeness[a], cmp.Compare(a, b)) })
	pace.Each(width, lists.First(names, maxSearchedSecrets), func(name string) { r.readSecret(ctx, namespace, name) })
}

// reviewRights asks whether each workload could provide its own certificate. It
// is one sign among several, so it asks for no permission when it fails.
func (r *Reader) reviewRights(ctx context.Context, workloads []*snapshot.Workload, suspects []backend.Suspect) {
	// Nothing needs to keep the caBundle of a hook that is not verified.
	var hooks []*snapshot.Hook
	for _, suspect := range suspects {
		if i := slices.IndexFunc(suspect.Hooks, backend.VerifiesTLS); i >= 0 && len(hooks) < maxReviewedHooks {
			hooks = append(hooks, suspect.Hooks[i])
		}
	}
	pace.Each(width, workloads, func(w *snapshot.Workload) {
		secret := ""
		if i := slices.IndexFunc(w.Template.Mounts, func(m snapshot.Mount) bool { return m.Purpose > snapshot.Unrelated }); i >= 0 {
			secret = w.Template.Mounts[i].Secret
		}
		var rights snapshot.Rights
		var err error
		for _, hook := range hooks {
			if rights.Registrations, err = r.mayWrite(ctx, w, backend.ResourceOf(hook.Kind), "", hook.Object); rights.Registrations || err != nil {
				break
			}
		}
		if err == nil && rights.Registrations {
			rights.Secrets, err = r.mayWrite(ctx, w, corev1.Resource("secrets"), w.Namespace, secret)
		}
		if err == nil {
			w.Rights = &rights
		}
	})
}

func (r *Reader) mayWrite(ctx context.Context, w *snapshot.Workload, resource schema.GroupResource, namespace, name string) (bool, error) {
	reviews := api.Query{Resource: authorizationv1.SchemeGroupVersion.WithResource("subjectaccessreviews"), Once: true}
	ctx, cancel := context.WithTimeout(ctx, slowReadTimeout)
	defer cancel()
	for _, verb := range []string{"update", "patch"} {
		review := authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:   "system:serviceaccount:" + w.Namespace + ":" + w.Template.ServiceAccount,
			Groups: []string{"system:serviceaccounts", "system:serviceaccounts:" + w.Namespace},
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: verb, Group: resource.Group, Resource: resource.Resource, Namespace: namespace, Name: name,
			},
		}}
		body, err := json.Marshal(review)
		if err == nil {
			err = r.api.Request(http.MethodPost, reviews).SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Into(&review)
		}
		if err != nil || review.Status.Allowed {
			return review.Status.Allowed, err
		}
	}
	return false, nil
}
