package local

import (
	"context"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestEvictionKeepsToBudget(t *testing.T) {
	s := newSpace(t)
	s.create(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b}, spec: {minAvailable: 1, selector: {}}}`)
	for _, name := range []string{"first", "second"} {
		s.createPod(name, plain)
		s.awaitPod(name, ready)
	}
	// Until the controller has counted the pods, every eviction is refused.
	s.awaitText(`"disruptionsAllowed":1`, s.api.PolicyV1().RESTClient().Get().Namespace(s.namespace).Resource("poddisruptionbudgets").Name("b").DoRaw)
	evict := func(ctx context.Context, name string) error {
		return s.api.CoreV1().Pods(s.namespace).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: s.meta(name)})
	}

	s.must(evict(s.ctx, "first"))
	s.awaitPod("first", gone)
	if err := evict(s.ctx, "second"); !apierrors.IsTooManyRequests(err) {
		t.Fatalf("evicting the last pod gave %v, want a refusal by the budget", err)
	}
}
