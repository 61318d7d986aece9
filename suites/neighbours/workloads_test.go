package neighbours

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/fixtures/server"
)

const (
	// neighbourLabel holds the name of a neighbour's workload, on its pods.
	neighbourLabel = "neighbour"
	// stagedVariable is only in templates that must not go live.
	stagedVariable = "NEXT_VERSION"
)

// apiContainer answers for an API group of its name, over plain HTTP. That shows
// who is behind a port.
func (s *site) apiContainer(name string, port int32) corev1.Container {
	return corev1.Container{
		Name: name, Image: s.Cluster.Image(server.Image), ImagePullPolicy: corev1.PullIfNotPresent,
		Args:  []string{"--plain-http", "--port=" + strconv.Itoa(int(port)), "--api=" + apiOf(name), "--validate-path=/unused", "--mutate-path=/unused-too", "--convert-path=/unused-also"},
		Ports: []corev1.ContainerPort{{Name: name, ContainerPort: port}},
	}
}

func apiOf(container string) string { return container + ".example.com/v1" }

// podTemplate is a neighbour's. It takes no token, so that it starts where a
// broken hook keeps the root CA from the namespace.
func (s *site) podTemplate(name string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{neighbourLabel: name}},
		Spec: corev1.PodSpec{
			ServiceAccountName: s.app.Name, AutomountServiceAccountToken: new(false),
			Containers: []corev1.Container{s.apiContainer("web", 8080)},
		},
	}
}

// workload runs a template, and sees to it that its object and pods are kept.
type workload func(*site, context.Context, corev1.PodTemplateSpec) error

func (s *site) workloadOf(template corev1.PodTemplateSpec) (metav1.ObjectMeta, *metav1.LabelSelector) {
	name := template.Labels[neighbourLabel]
	return s.meta(name), &metav1.LabelSelector{MatchLabels: labels.Set{neighbourLabel: name}}
}

func (s *site) runDeployment(ctx context.Context, template corev1.PodTemplateSpec) error {
	meta, selector := s.workloadOf(template)
	return s.run(ctx, 1, &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: selector, Template: template}})
}

// runStatefulSet leaves a new version waiting for the pods to be deleted.
func (s *site) runStatefulSet(ctx context.Context, template corev1.PodTemplateSpec) error {
	const replicas = 2
	meta, selector := s.workloadOf(template)
	set := &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(replicas)), ServiceName: meta.Name, Selector: selector, Template: template,
		PodManagementPolicy: appsv1.ParallelPodManagement,
		UpdateStrategy:      appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
	}}
	if err := s.run(ctx, replicas, set); err != nil {
		return err
	}
	return edit(ctx, s, set, func(set *appsv1.StatefulSet) { stage(&set.Spec.Template.Spec) })
}

// runCronJob has no pod to show that it uses anything: it is not due until a
// 30th of February.
func (s *site) runCronJob(ctx context.Context, template corev1.PodTemplateSpec) error {
	meta, _ := s.workloadOf(template)
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return s.run(ctx, 0, &batchv1.CronJob{ObjectMeta: meta, Spec: batchv1.CronJobSpec{
		Schedule: "0 0 30 2 *", JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: template}},
	}})
}

func (s *site) runPod(ctx context.Context, template corev1.PodTemplateSpec) error {
	meta, _ := s.workloadOf(template)
	meta.Labels = template.Labels
	return s.run(ctx, 1, &corev1.Pod{ObjectMeta: meta, Spec: template.Spec})
}

func (s *site) run(ctx context.Context, replicas int, object kube.Object) error {
	if err := s.place(ctx, object); err != nil {
		return err
	}
	own := labels.Set{neighbourLabel: object.GetName()}
	s.keep("the pods of "+object.GetName(), s.podsOf(own))
	s.keep("the Services that select "+object.GetName(), s.servicesOf(own))
	return kube.Await(ctx, func(ctx context.Context) error {
		pods, err := s.others.Pods(ctx, s.app.Namespace, own.AsSelector())
		if ready := countReady(pods, own); err == nil && ready != replicas {
			err = fmt.Errorf("%s has %d of %d pods ready", object.GetName(), ready, replicas)
		}
		return err
	})
}

func countReady(pods []corev1.Pod, set labels.Set) (ready int) {
	for _, pod := range pods {
		if kube.Ready(&pod) && pod.DeletionTimestamp == nil && set.AsSelector().Matches(labels.Set(pod.Labels)) {
			ready++
		}
	}
	return ready
}

func stage(pod *corev1.PodSpec) {
	pod.Containers[0].Env = append(pod.Containers[0].Env, corev1.EnvVar{Name: stagedVariable, Value: "2"})
}

func isStaged(variable corev1.EnvVar) bool { return variable.Name == stagedVariable }

func unstage(pod *corev1.PodSpec) {
	pod.Containers[0].Env = slices.DeleteFunc(pod.Containers[0].Env, isStaged)
}
