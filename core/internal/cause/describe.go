package cause

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// Evidence that several rules give in the same words.

func selectorText(selector map[string]string) string { return labels.Set(selector).String() }

// describe says what a handshake showed.
func describe(a backend.Answer) string {
	where := a.Who()
	if a.Pod != nil {
		where = fmt.Sprintf("port %d of %s", a.Port, where)
	}
	switch a.Outcome {
	case snapshot.OK:
		return where + " presents a certificate " + prose.ValidFor(a.Chain[0])
	case snapshot.Closed:
		return where + " is closed"
	case snapshot.Plaintext:
		return where + " answers without TLS"
	case snapshot.Silent:
		return where + " accepts a connection and never completes the handshake"
	default:
		return where + " ends the handshake: " + a.Error
	}
}

func (in *input) describeRoute(f *Finding) *Finding {
	if in.Served != nil {
		f.because("%s answers when it is reached directly", in.Answers[0].Who())
	}
	if route := in.Hooks[0].Probes.Route; backend.ReplyFailed(route) {
		f.because("through the API server's proxy: %s", route.Detail)
	}
	if in.CallPassed() {
		f.because("a call still succeeds, perhaps on a connection that was kept alive")
	}
	return f.warningIf(in.CallPassed())
}

// describeReviews narrows a finding to some hooks, and adds what their reviews got.
func describeReviews(f *Finding, hooks []*snapshot.Hook) *Finding {
	for _, hook := range hooks {
		if review := hook.Probes.Review; backend.ReplyFailed(review) {
			f.because("a review sent to %q gets %s", hook.Path, review.Detail)
		}
	}
	return f.breaking(hooks)
}

// describeProvider adds who should have filled the serving Secret.
func (in *input) describeProvider(f *Finding) *Finding {
	certificate, stray, provider, job := in.Certificate(), in.StrayCertificate(), in.Provider(), in.Job()
	annotated := lists.Filter(in.Hooks, func(h *snapshot.Hook) bool { return h.Meta.Annotations[snapshot.InjectFromCertificate] != "" })
	switch {
	case in.OpenShiftSecret() == in.Secret.Name && !in.Snapshot.Platform.OpenShift:
		f.because("Service %s asks for it with the OpenShift annotation %s, which nothing here acts on", in.Service.Name, snapshot.OpenShiftSecret)
		if hooks := lists.Filter(in.Hooks, backend.AsksOpenShift); len(hooks) > 0 {
			f.because("the caBundle of %s waits likewise on %s", prose.Registrations(hooks), snapshot.OpenShiftInject)
		}
	case in.OpenShiftSecret() == in.Secret.Name:
		f.because("OpenShift's service CA should fill it, for Service %s", in.Service.Name)
	case certificate != nil && certificate.NotReady != "":
		f.because("cert-manager should fill it, but Certificate %s is not ready (%s)", certificate.Name, certificate.NotReady)
	case certificate != nil:
		f.because("cert-manager should fill it, for Certificate %s", certificate.Name)
	case stray != nil:
		f.because("Certificate %s is for this Service, but fills Secret %s", stray.Name, stray.Secret)
	case provider.Certainty == backend.Likely:
		f.because("%s may have the right to write it, but nothing says that it will", provider.Name)
	case provider.Kind == backend.SelfManaged:
		f.because("%s keeps its own certificate there", provider.Name)
	case in.Secret.Owner != nil:
		f.because("it belongs to %s", in.Secret.Owner)
	case in.Snapshot.InFiles:
		f.because("no Certificate, Job or program of the release is set to write it")
	case job != nil:
		f.because("%s makes it, once", job)
	case len(annotated) > 0 && !in.Snapshot.Platform.CertManager:
		f.because("%s expects cert-manager, which is not installed", prose.Registrations(annotated))
	}
	return f.warningIf(provider.Certainty == backend.Likely)
}
