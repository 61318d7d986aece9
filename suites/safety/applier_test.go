package safety

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

var _ = Describe("the applier", Label("applier"), func() {
	It("rolls back a repair that does not help", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.setting("a")
		s.fault("a", diagnose.WrongPath, always, a.change("old", "new"))
		s.options.Timeout = brief

		outcome := s.fix()
		Expect(outcome).To(ended(repair.RolledBack))
		Expect(outcome.Faulty()).To(BeTrue())
		Expect(a.value()).To(Equal("old"))
		Expect(records(s.options.StateDir)).To(BeEmpty())
	})

	It("repairs the cause behind a cause too", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.setting("a")
		s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "half"))
		s.fault("a", diagnose.CertExpired, a.is("half"), a.change("half", "new"))

		Expect(s.fix()).To(ended(repair.Progressed, repair.Repaired))
		Expect(s.undo()).To(HaveField("Done", true))
		Expect(a.value()).To(Equal("old"))
	})

	It("stops when repairs undo each other", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.setting("a")
		s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
		s.fault("a", diagnose.CertExpired, a.is("new"), a.change("new", "old"))

		Expect(s.fix().Attempts).To(ContainElement(HaveField("Detail", ContainSubstring("keeps coming back"))))
	})

	It("does not take a passing state for a result", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.setting("a")
		var started time.Time
		s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
		s.fault("a", diagnose.BackendStarting, func() bool {
			if a.value() == "old" {
				started = time.Now()
			}
			return a.value() == "new" && time.Since(started) < 1500*time.Millisecond
		})

		Expect(s.fix()).To(ended(repair.Repaired))
	})

	It("calls a repair unverified if a check could not be made", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.setting("a")
		s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
		s.unchecked = []snapshot.Unchecked{{What: "the handshake", Reason: "forbidden", Permission: "create pods/portforward"}}

		outcome := s.fix()
		Expect(outcome).To(ended(repair.Unverified))
		Expect(outcome.Unproven()).To(BeTrue())
		Expect(a.value()).To(Equal("new"))
	})

	It("names whoever reverted a patch", func(ctx SpecContext) {
		s := newScript(ctx)
		a, b := s.setting("a"), s.setting("b")
		s.fault("a", diagnose.WrongPath, func() bool {
			if a.value() == "old" {
				return true
			}
			s.overwrite(a.Object, `{"data": {"value": "old"}}`)
			return false // It looks well until the controller's change takes effect.
		}, a.change("old", "new"), b.change("old", "new")).Lasting = "the chart's values"
		s.options.Watch = patience

		outcome := s.fix()
		Expect(outcome).To(ended(repair.Reverted))
		Expect(outcome.Attempts[0].Detail).To(ContainSubstring(`"gitops" put back data.value`))
		Expect(outcome.Attempts[0].Notes).To(ContainElement(ContainSubstring("the chart's values")))
		Expect(b.value()).To(Equal("old"), "half a repair was left behind")
	})

	It("succeeds when an owner fills its Secret", func(ctx SpecContext) {
		s := newScript(ctx)
		secret := s.secret("spoilt")
		s.fault("a", diagnose.CertExpired, func() bool {
			value := s.text(secret, "data", "key")
			if value == "" {
				s.overwrite(secret, `{"stringData": {"key": "reissued"}}`)
			}
			return value != encoded("reissued")
		}, patch(secret, plan.Edit{Path: plan.Field("data", "key"), Unread: true, To: ""}))

		Expect(s.fix()).To(ended(repair.Repaired))
		Expect(s.undo()).To(HaveField("Done", true))
		Expect(s.text(secret, "data", "key")).To(Equal(encoded("spoilt")))
	})

	It("can undo a Secret that its owner made again", func(ctx SpecContext) {
		s := newScript(ctx)
		secret := s.secret("spoilt")
		s.fault("a", diagnose.CertExpired, func() bool { return s.text(secret, "data", "key") != encoded("reissued") }, plan.Change{Action: plan.Delete, Object: secret})
		s.wire.around = func(n int, send sender) (*http.Response, error) {
			response, err := send()
			if n == 1 {
				err = errors.Join(err, shared.client.Create(s.ctx, &corev1.Secret{
					ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: secret.Name}, StringData: map[string]string{"key": "reissued"},
				}))
			}
			return response, err
		}

		Expect(s.fix()).To(ended(repair.Repaired))
		Expect(s.undo()).To(HaveField("Done", true))
		Expect(s.text(secret, "data", "key")).To(Equal(encoded("spoilt")))
	})

	It("issues one certificate, and sends it in no dry run", func(ctx SpecContext) {
		s := newScript(ctx)
		secret, bundle := s.secret("the-old-key"), s.setting("bundle")
		s.fault("a", diagnose.CertExpired, bundle.is("old"),
			patch(secret,
				plan.Edit{Path: plan.Field("data", "key"), Unread: true, Issued: plan.Key},
				plan.Edit{Path: plan.Field("data", "cert"), Unread: true, Issued: plan.Certificate}),
			patch(bundle.Object, plan.Edit{Path: plan.Field("data", "value"), From: "old", Issued: plan.CA}),
		).Issue = &plan.Issue{Hosts: []string{"a.example.com"}}

		s.options.DryRun = true
		Expect(s.fix()).To(ended(repair.Planned))
		Expect(s.wire.dryRuns).NotTo(ContainElement(MatchRegexp("^PATCH .*/secrets/")), "webhooks were shown the stored Secret")
		s.options.DryRun = false
		outcome := s.fix()
		Expect(outcome).To(ended(repair.Repaired))

		leaf, _ := base64.StdEncoding.DecodeString(s.text(secret, "data", "cert"))
		ca, _ := base64.StdEncoding.DecodeString(bundle.value())
		Expect(pki.Decode(leaf)[0].CheckSignatureFrom(pki.Decode(ca)[0])).To(Succeed())
		Expect(outcome.Attempts[0].Notes).To(ContainElement(MatchRegexp("stopgap.*" + pki.Decode(leaf)[0].NotAfter.Format(time.DateOnly))))
		Expect(s.wire.dryRuns).To(ContainElement(ContainSubstring("/secrets/tls")))
		for _, value := range []string{encoded("the-old-key"), s.text(secret, "data", "key")} {
			Expect(s.wire.dryRuns).NotTo(ContainElement(ContainSubstring(value)))
		}
	})

	It("redacts an error that quotes a Secret", func(ctx SpecContext) {
		s := newScript(ctx)
		secret := s.secret("the-old-key")
		s.fault("a", diagnose.CertExpired, always, patch(secret, plan.Edit{Path: plan.Field("data", "key"), Unread: true, To: ""}))
		s.wire.around = func(int, sender) (*http.Response, error) {
			return refuse(apierrors.NewBadRequest("will not replace the-old-key, or " + encoded("the-old-key")))
		}

		Expect(s.fix().Attempts[0].Detail).To(HaveSuffix("will not replace (not shown), or (not shown)"))
	})

	It("writes nothing if a precondition fails", func(ctx SpecContext) {
		s := newScript(ctx)
		a, b := s.setting("a"), s.setting("b")
		s.fault("a", diagnose.WrongPath, b.is("old"), a.change("old", "new"), b.change("old", "new"))
		s.options.Confirm = func(context.Context, []diagnose.Finding) (bool, error) {
			s.overwrite(b.Object, `{"data": {"value": "theirs"}}`)
			return true, nil
		}

		Expect(s.fix().Findings).To(BeEmpty())
		Expect(s.wire.written()).To(BeEmpty())
	})

	It("records a write first, and makes it despite an unrelated change", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.setting("a")
		s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
		var before []string
		s.wire.around = func(n int, send sender) (*http.Response, error) {
			if n == 1 {
				before = records(s.options.StateDir)
				s.overwrite(a.Object, `{"data": {"other": "theirs"}}`)
			}
			return send()
		}

		outcome := s.fix()
		Expect(outcome).To(ended(repair.Repaired))
		Expect(s.wire.changed()).To(HaveLen(2), "the first write carried no resourceVersion")
		Expect(s.text(a.Object, "data", "other")).To(Equal("theirs"))
		Expect(before).To(ConsistOf(outcome.Record))
		Expect(os.Stat(outcome.Record)).To(HaveField("Mode()", os.FileMode(0o600)))
	})

	It("writes nothing without a record or a yes", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.setting("a")
		s.fault("a", diagnose.WrongPath, always, a.change("old", "new"))
		s.fault("b", diagnose.SwappedImage, always, a.change("old", "new")).Needs = []plan.Need{{Flag: "set", Value: "image=REF"}}

		s.options.Confirm = func(context.Context, []diagnose.Finding) (bool, error) { return false, nil }
		Expect(s.fix()).To(ended(repair.Declined))

		s.options.Confirm = func(context.Context, []diagnose.Finding) (bool, error) { return true, os.RemoveAll(s.options.StateDir) }
		Expect(s.fix()).To(ended(repair.Failed))
		Expect(s.wire.written()).To(BeEmpty())
	})

	It("refuses what no plan may do", func(ctx SpecContext) {
		s := newScript(ctx)
		crd, widget := s.crd("")
		s.store(widget)
		for name, change := range map[string]plan.Change{
			"crd":       {Action: plan.Delete, Object: crd},
			"resource":  {Action: plan.Delete, Object: widget},
			"namespace": {Action: plan.Delete, Object: plan.Object{APIVersion: "v1", Kind: "Namespace", Name: s.namespace}},
			"pod":       {Action: plan.Delete, Object: plan.Object{APIVersion: "v1", Kind: "Pod", Namespace: s.namespace, Name: "web-0"}},
			"finalizer": patch(widget, plan.Edit{Path: plan.Field("metadata", "finalizers").At(0), From: "example.com/keep"}),
		} {
			s.fault(name, diagnose.OrphanedRegistration, always, s.setting(name).change("old", "new"), change)
		}

		Expect(s.fix().Attempts).To(And(HaveLen(5), HaveEach(HaveField("Detail", HavePrefix("refusing to")))))
		Expect(s.wire.written()).To(BeEmpty())
	})

	It("saves objects first, or changes nothing", func(ctx SpecContext) {
		s := newScript(ctx)
		crd, widget := s.crd("")
		s.store(widget)
		a, b := s.setting("a"), s.setting("b")
		s.fault("a", diagnose.NotListening, a.is("old"), a.change("old", "new")).Save = []string{crd.Name}

		outcome := s.fix()
		Expect(outcome).To(ended(repair.Repaired))
		saved, _ := filepath.Glob(filepath.Join(filepath.Dir(outcome.Record), "saved-*"))
		Expect(saved).To(HaveLen(1))
		Expect(os.ReadFile(saved[0])).To(ContainSubstring(`"name": "precious"`))
		Expect(os.Stat(saved[0])).To(HaveField("Mode()", os.FileMode(0o600)))

		s.overwrite(crd, `{"spec": {"versions": [
		{"name": "v1", "served": false, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}},
		{"name": "v2", "served": true, "storage": false, "schema": {"openAPIV3Schema": {"type": "object"}}}]}}`)
		s.fault("b", diagnose.NotListening, b.is("old"), b.change("old", "new")).Save = []string{crd.Name}
		Expect(s.fix()).To(ended(repair.Failed))
		Expect(b.value()).To(Equal("old"))
	})

	It("rolls back when a write keeps failing", func(ctx SpecContext) {
		s := newScript(ctx)
		a, b := s.setting("a"), s.setting("b")
		s.fault("a", diagnose.WrongPath, b.is("old"), a.change("old", "new"), b.change("old", "new"))
		s.wire.around = func(n int, send sender) (*http.Response, error) {
			if strings.HasSuffix(s.wire.writes[n-1], "/b") {
				return refuse(apierrors.NewInternalError(errors.New("etcd is full")))
			}
			return send()
		}

		outcome := s.fix()
		Expect(outcome).To(ended(repair.Failed))
		Expect(outcome.Attempts[0].Detail).To(ContainSubstring("etcd is full"))
		Expect(a.value()).To(Equal("old"))
	})

	It("changes nothing with credentials that cannot make every write", func(ctx SpecContext) {
		s := newScript(ctx)
		a, secret := s.setting("a"), s.secret("old")
		s.fault("a", diagnose.WrongPath, always, a.change("old", "new"), patch(secret, plan.Edit{Path: plan.Field("data", "key"), Unread: true, To: ""}))
		s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NS}, rules: [
		{apiGroups: [""], resources: [configmaps], verbs: [patch]}, {apiGroups: [""], resources: ["*"], verbs: [get]}]}`)

		outcome, err := repair.Fix(s.ctx, s.wire.to(shared.account(s.ctx, s.namespace).config), s.options)
		Expect(err).NotTo(HaveOccurred())
		Expect(outcome.Attempts).To(ConsistOf(HaveField("Detail", ContainSubstring(`cannot patch resource "secrets"`))))
		Expect(s.wire.written()).To(BeEmpty())
	})
})

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func (s *script) secret(value string) plan.Object {
	s.create("{apiVersion: v1, kind: Secret, metadata: {namespace: NS, name: tls}, stringData: {key: " + value + "}}")
	return plan.Object{APIVersion: "v1", Kind: "Secret", Namespace: s.namespace, Name: "tls"}
}

// crd defines Widgets with two versions and a dead converter, and stores one.
func (s *script) crd(caBundle string) (crd, widget plan.Object) {
	s.create(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.NS.example.com}
spec:
  group: NS.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {service: {namespace: NS, name: gone}, caBundle: "` + caBundle + `"}`)
	group := s.namespace + ".example.com"
	return plan.Object{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: "widgets." + group},
		plan.Object{APIVersion: group + "/v1", Kind: "Widget", Namespace: s.namespace, Name: "precious"}
}

func (s *script) store(widget plan.Object) {
	Expect(shared.client.Store(s.ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": widget.APIVersion, "kind": widget.Kind,
		"metadata": map[string]any{"namespace": widget.Namespace, "name": widget.Name, "finalizers": []any{"example.com/keep"}},
	}})).To(Succeed())
}
