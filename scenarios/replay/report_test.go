package replay

import (
	"errors"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/tenterhook/tenterhook/core/bundle"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/scenarios"
)

func TestCaptureWithNoErrorDoesNotAdoptThatOfANewRoute(t *testing.T) {
	snap := must(bundle.Open(samples + "/swapped-image-on-upgrade.bundle"))(t)
	for _, hook := range snap.Hooks {
		hook.Probes.Call = nil
	}
	answers := []string{"dial tcp 10.96.0.9:443: connect: network is unreachable", "x509: certificate is valid for c, not a.b.svc"}
	server := fake.NewSimpleDynamicClient(runtime.NewScheme())
	server.PrependReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		answer := answers[0]
		answers = answers[min(1, len(answers)-1):]
		return true, nil, errors.New(`failed calling webhook "a.example.com": failed to call webhook: Post "https://a.b.svc:443/": ` + answer)
	})

	run := must(must(New("report", snap))(t).whole.on(&scenarios.Stage{Client: &kube.Client{Dynamic: server}}))(t)
	if got := run.compareCalls(t.Context(), time.Minute)[0]; got.seen.ID != symptom.WrongName {
		t.Errorf("the replay is to expect %q", got.Replayed)
	}
}

func TestCaptureWithNoErrorProvesLess(t *testing.T) {
	snap, _ := swapped(t)
	if caveat := must(New("report", snap))(t).Scenario().Caveat; caveat != "" {
		t.Errorf("with an error to compare, the caveat is %q", caveat)
	}
	for _, hook := range snap.Hooks {
		hook.Probes.Call = nil
	}
	if caveat := must(New("report", snap))(t).Scenario().Caveat; !strings.Contains(caveat, "proves less") {
		t.Errorf("with none, the caveat is %q", caveat)
	}
}
