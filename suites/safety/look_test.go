package safety

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
)

var _ = Describe("looking changes nothing, as the audit log shows:", Label("catalogue", "audit"), func() {
	for _, sc := range selected().scenarios(anyScenario) {
		It(sc.Name, decorators(sc), func(ctx SpecContext) {
			b := reproduce(ctx, sc)
			// The account could write, so it is not RBAC that stops it.
			user := b.cluster.account(b.ctx, "cluster-admin")
			Expect(core.Diagnose(b.ctx, user.config, b.options.Options)).Error().NotTo(HaveOccurred())
			b.options.DryRun = true
			outcome, err := core.Fix(b.ctx, user.config, b.options)
			Expect(err).NotTo(HaveOccurred())
			Expect(os.ReadDir(b.options.StateDir)).To(BeEmpty())

			// One real write marks the end of the log, and shows that it would be seen.
			client, err := kube.New(user.config)
			Expect(err).NotTo(HaveOccurred())
			Expect(client.Create(b.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: accounts, Name: user.name}})).To(Succeed())
			var writes, dryRuns []string
			Expect(kube.Await(b.ctx, func(context.Context) (err error) {
				if writes, dryRuns, err = b.cluster.audited(user); err == nil && len(writes) == 0 {
					err = errors.New("the audit log is behind")
				}
				return err
			})).To(Succeed())
			Expect(writes).To(ConsistOf(HavePrefix("create /api/v1/namespaces/" + accounts + "/configmaps")))
			if repairable(b.stage.Scenario) {
				Expect(outcome.Attempts).NotTo(BeEmpty())
				Expect(dryRuns).NotTo(BeEmpty())
			}
		})
	}
})

// audited lists an account's requests that could have stored something.
func (c *cluster) audited(user account) (writes, dryRuns []string, err error) {
	log, err := os.ReadFile(c.auditLog)
	if err != nil {
		return nil, nil, err
	}
	for line := range bytes.Lines(log) {
		if !bytes.Contains(line, []byte(`"username":"`+user.username()+`"`)) {
			continue
		}
		var event struct {
			Verb, RequestURI string
			RequestObject    json.RawMessage
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, nil, err
		}
		request := event.Verb + " " + event.RequestURI
		switch {
		case noWrite.MatchString(event.RequestURI):
		case strings.Contains(event.RequestURI, "dryRun=All"), event.Verb == "delete" && bytes.Contains(event.RequestObject, []byte(`"dryRun":["All"]`)):
			dryRuns = append(dryRuns, request)
		default:
			writes = append(writes, request)
		}
	}
	return writes, dryRuns, nil
}

var _ = Describe("no secret value is shown:", Label("catalogue", "secrets"), func() {
	for _, sc := range selected().scenarios(anyScenario) {
		It(sc.Name, decorators(sc), func(ctx SpecContext) { showsNoSecretValue(reproduce(ctx, sc)) })
	}
	// Every sample needs such a repair.
	It("a repair that rewrites a Secret", func(ctx SpecContext) { showsNoSecretValue(reproduce(ctx, scenarios.ExpiredCert)) })
})

func showsNoSecretValue(b *broken) {
	b.plantMarkers()
	private := b.privateValues()
	var shown transcript
	var w wire
	config := w.to(b.cluster.RESTConfig())

	snap, err := core.Inspect(b.ctx, config, b.options.Options)
	Expect(err).NotTo(HaveOccurred())
	result := diagnose.Run(snap, b.options.Answers)
	shown.add(report.Text{}.Result(result), snap, result)

	b.options.Progress = func(message string) { shown.add(message) }
	for _, b.options.DryRun = range []bool{true, false} {
		outcome, err := core.Fix(b.ctx, config, b.options)
		Expect(err).NotTo(HaveOccurred())
		shown.add(report.Text{}.Outcome(outcome), outcome)
	}
	private = append(private, b.privateValues()...)
	reversal, err := core.Undo(b.ctx, config, core.UndoOptions{
		StateDir: b.options.StateDir, Progress: b.options.Progress,
		Confirm: func(_ context.Context, _ time.Time, changes []plan.Change) (bool, error) {
			shown.add(report.Text{}.Diff(plan.Plan{Changes: changes}))
			return true, nil
		},
	})
	Expect(err).NotTo(HaveOccurred())
	shown.add(report.Text{}.Reversal(reversal), reversal)

	shown.add(w.dryRuns)
	for _, value := range private {
		Expect(shown.String()).NotTo(ContainSubstring(value))
	}
}

// transcript is everything that was printed, or could be as JSON.
type transcript struct {
	sync.Mutex
	strings.Builder
}

func (t *transcript) add(items ...any) {
	t.Lock()
	defer t.Unlock()
	if err := json.NewEncoder(t).Encode(items); err != nil {
		panic(err)
	}
}

// plantMarkers puts a token in every Secret, also where `kubectl apply` would
// leave a copy of it.
func (b *broken) plantMarkers() {
	for _, secret := range b.secrets() {
		token := "marker-" + rand.String(24)
		patch := fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}, "stringData": {"token": %[2]q}}`, corev1.LastAppliedConfigAnnotation, token)
		_, err := b.cluster.client.CoreV1().Secrets(secret.Namespace).Patch(b.ctx, secret.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		// A story may be about a hook that blocks Secrets. Their keys are markers too.
		Expect(err).To(Or(Succeed(), MatchError(ContainSubstring("failed calling webhook"))))
	}
}

// privateValues returns a piece of each key and token, in each form that it could
// take: as it is, in base64 as the API gives it, and a key's own base64.
func (b *broken) privateValues() []string {
	var values []string
	for _, secret := range b.secrets() {
		for key, data := range secret.Data {
			encoded := base64.StdEncoding.EncodeToString(data)
			if block, _ := pem.Decode(data); block != nil && strings.HasSuffix(block.Type, "PRIVATE KEY") {
				// The beginning is the same in every key.
				values = append(values, strings.Split(string(data), "\n")[1][40:], encoded[96:128])
			} else if key == "token" {
				values = append(values, string(data), encoded)
			}
		}
	}
	return values
}
