package diagnose_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/internal/cause"
	"github.com/tenterhook/tenterhook/core/manifest"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// A crowded namespace is narrowed to what is linked to each backend. That must hide
// nothing from a rule, and no neighbour from the guard.
func TestACrowdChangesNoFindingOrPlan(t *testing.T) {
	var strangers []*install
	for i := range 70 {
		strangers = append(strangers, newInstall(fmt.Sprint([]string{"a", "z"}[i%2], i)))
	}
	for _, c := range allCases() {
		t.Run(c.name, func(t *testing.T) {
			in, now := newInstall("gate"), time.Now()
			c.spoil(in)
			alone := snapshotOf(now, asGiven, in)
			want := toJSON(t, diagnose.Run(alone, plan.Answers{}).Findings)

			others := snapshotOf(now, asGiven, strangers...)
			n, more := alone.Namespace(shop), others.Namespace(shop)
			n.Services, n.Workloads, n.Pods, n.Secrets = slices.Concat(n.Services, more.Services), slices.Concat(n.Workloads, more.Workloads),
				slices.Concat(n.Pods, more.Pods), slices.Concat(n.Secrets, more.Secrets)
			sortByKey(n.Services)
			sortByKey(n.Workloads)
			sortByKey(n.Pods)
			sortByKey(n.Secrets)
			for _, hook := range others.Hooks {
				hook.Bystander, alone.Hooks = true, append(alone.Hooks, hook)
			}
			if got := toJSON(t, diagnose.Run(alone, plan.Answers{}).Findings); got != want {
				t.Errorf("got %s\nwant %s", got, want)
			}
		})
	}
}

func TestARuleForNoResourceCostsNoCloserLook(t *testing.T) {
	for resource, want := range map[string][]string{"baskets": nil, "basket": {"rules-match-nothing warning"}} {
		in := newInstall("gate")
		rule := &in.hook().Rules[0]
		rule.APIGroups, rule.Resources = []string{"example.com"}, []string{resource}
		in.extra = append(in.extra, &apiextensionsv1.CustomResourceDefinition{
			ObjectMeta: metav1.ObjectMeta{Name: "baskets.example.com"},
			Spec:       apiextensionsv1.CustomResourceDefinitionSpec{Group: "example.com", Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "baskets"}},
		})
		snap := snapshotOf(time.Now(), asGiven, in)
		if got, suspects := verdicts(snap), len(cause.Suspects(snap)); !slices.Equal(got, want) || suspects > 0 {
			t.Errorf("%s: got %q and %d suspects, want %q and none", resource, got, suspects, want)
		}
	}
}

// BenchmarkBrokenBundle diagnoses a bundle whose backends are all broken, and all in one
// namespace. The time for each should be about the same at every size. A bundle holds at
// most 5,000 Services in a namespace, and an orphan takes two.
func BenchmarkBrokenBundle(b *testing.B) {
	for _, fault := range []struct {
		cause diagnose.ID
		spoil func(*install)
	}{
		{diagnose.CertExpired, lives(-2*day, -day)},
		{diagnose.CABundleStale, func(in *install) { in.hook().ClientConfig.CABundle = issue(pki.Authority("old"), nil).CertPEM }},
		{diagnose.CertNameMismatch, func(in *install) { in.serve(issue(pki.Server("other.yard.svc"), in.ca)) }},
		{diagnose.SelectorMatchesNothing, func(in *install) { in.service.Spec.Selector = map[string]string{"app": "none"} }},
		{diagnose.BackendDown, func(in *install) { in.pod, in.deployment.Spec.Replicas = nil, new(int32(0)) }},
		{diagnose.OrphanedRegistration, func(in *install) { in.service.Name = "our-" + in.service.Name }},
		{diagnose.KubeletPortClash, func(in *install) {
			in.deployment.Spec.Template.Spec.HostNetwork, in.handshakes = true, nil
			in.deployment.Spec.Template.Spec.Containers[0].Args[0] = "--listen=:10250"
			in.service.Spec.Ports = []corev1.ServicePort{{Port: 443, TargetPort: *onPort(10250)[0].Port}}
		}},
	} {
		for _, size := range []int{250, 1000, 2500} {
			b.Run(fmt.Sprint(fault.cause, "/", size), func(b *testing.B) {
				files := []manifest.File{{Name: "crowd.json", Data: brokenBundle(b, size, fault.spoil)}}
				for b.Loop() {
					result, err := core.DiagnoseFiles(b.Context(), files, manifest.Options{})
					if err != nil {
						b.Fatal(err)
					}
					if len(result.Findings) != size || result.Findings[size-1].Cause != fault.cause {
						b.Fatalf("got %d findings, the first of them %+v", len(result.Findings), result.Findings[0])
					}
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size), "µs/backend")
			})
		}
	}
}

func brokenBundle(b *testing.B, size int, spoil func(*install)) []byte {
	installs := make([]*install, size)
	for i := range installs {
		installs[i] = newInstall(fmt.Sprintf("gate%04d", i))
		spoil(installs[i])
	}
	snap := snapshotOf(time.Now(), asGiven, installs...)
	n := snap.Namespace(shop)
	var absent []*snapshot.Service
	for _, hook := range snap.Hooks {
		if n.Service(hook.Service.Name) == nil {
			absent = append(absent, &snapshot.Service{Meta: snapshot.Meta{Namespace: shop, Name: hook.Service.Name}, Absent: true})
		}
	}
	n.Services = append(n.Services, absent...)
	sortByKey(n.Services)
	return []byte(`{"kind": "TenterhookBundle", "formatVersion": 1, "snapshot": ` + toJSON(b, snap) + "}")
}
