package safety

import (
	"context"
	"strconv"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/fixtures/server"
)

// web is a Deployment whose pods have a mode, at first none.
type web struct {
	s *script
	plan.Object
}

var mode = []string{"spec", "template", "metadata", "labels", "mode"}

func (s *script) web(replicas int) web {
	s.create(`
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: NS, name: web}
spec:
  replicas: ` + strconv.Itoa(replicas) + `
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: "` + server.Image + `", args: [--plain-http]}]}`)
	w := web{s, plan.Object{APIVersion: "apps/v1", Kind: "Deployment", Namespace: s.namespace, Name: "web"}}
	Expect(kube.Await(s.ctx, w.rolledOut)).To(Succeed())
	return w
}

func (w web) rolledOut(ctx context.Context) error {
	return shared.client.RolledOut(ctx, w.Namespace)
}

func (w web) is(value string) func() bool {
	return func() bool { return w.s.text(w.Object, mode...) == value }
}

func (w web) change(from, to string) plan.Change {
	return patch(w.Object, plan.Edit{Path: plan.Field(mode...), From: from, To: to})
}

// pods leaves out those that are stopping.
func (w web) pods() (pods []corev1.Pod) {
	list, err := shared.client.CoreV1().Pods(w.Namespace).List(w.s.ctx, metav1.ListOptions{})
	noteFailure(err)
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil {
			pods = append(pods, pod)
		}
	}
	return pods
}
