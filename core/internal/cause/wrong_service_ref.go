package cause

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var wrongServiceRef = &Cause{
	ID: "wrong-service-ref", Family: Routing, Traits: Absence,
	Title:       "The hook names a Service that lives elsewhere",
	Explanation: "The registration hard-codes a namespace or a name, and the product was installed under another. CRDs are prone to it, because Helm does not template them.",
	Tell:        "kubectl get services -A shows a Service of that name, or of the same release, in another place.",
	Repair:      "Points the hooks at the one Service of the same product whose certificate verifies against their caBundle. With no caBundle to check, or with no mark of the same release, it needs --set service=NAMESPACE/NAME.",
	Symptoms:    Weights{symptom.ServiceNotFound: 7, symptom.DiscoveryFailed: 3},
	Clues:       []symptom.Clue{symptom.Conversion, symptom.FreshInstall},
	check:       checkServiceRef,
}

func checkServiceRef(in *input) *Finding {
	if in.Snapshot.InFiles {
		return in.misnamedService()
	}
	if !in.SelectsNothing() || in.Hooks[0].URL != "" || !in.Service.Absent && in.Intended() != nil {
		return nil
	}
	var proven, likely []snapshot.ServiceRef
	for _, service := range in.OtherServices() {
		ref, verified := in.tryService(service)
		unbundled := !slices.ContainsFunc(in.Hooks, func(h *snapshot.Hook) bool { return len(h.CABundle.Certs) > 0 })
		switch {
		case verified:
			proven = append(proven, ref)
		case service.Name == in.Ref.Name && len(in.HooksOf(service)) == 0 && (unbundled || in.mayBeTrusted(ref)):
			likely = append(likely, ref)
		}
	}
	if len(proven) > 0 {
		// A namesake says nothing beside proof, and may be another product's.
		likely = nil
	}
	chosen := backend.FindService(in.Snapshot, in.answers.Set[plan.SetService])
	if len(proven)+len(likely) == 0 && chosen == nil {
		return nil
	}

	f := found("The hook calls Service %s, but its backend is elsewhere.", in.Name).because("%s", in.whyUnserved())
	for _, ref := range proven {
		f.because("Service %s serves a certificate that verifies against the caBundle", ref)
	}
	for _, ref := range likely {
		f.because("Service %s has the same name, and no hook calls it", ref)
	}
	switch {
	case chosen != nil:
		ref, _ := in.tryService(chosen)
		p := in.remedy.Repoint(ref)
		p.Requested = true
		return f.repairedBy(p)
	case len(proven) == 1:
		f.Summary = strings.Replace(f.Summary, "elsewhere", "Service "+proven[0].String(), 1)
		return f.repairedBy(in.remedy.Repoint(proven[0]))
	case len(proven) == 0 && len(likely) == 1:
		return f.repairedBy(remedy.Ask(plan.SetService, likely[0].String(),
			"point %s at Service %s, if that is the right one: it will be sent their objects", prose.Registrations(in.Hooks), likely[0]))
	}
	return f.repairedBy(remedy.Ask(plan.SetService, "NAMESPACE/NAME", "point %s at the right Service", prose.Registrations(in.Hooks)))
}

// tryService finds the port of a Service that the hooks would call, and reports
// whether the certificate there verifies against their own caBundle.
func (in *input) tryService(service *snapshot.Service) (ref snapshot.ServiceRef, verified bool) {
	ports := []int32{in.Ref.Port}
	for _, port := range service.Ports {
		ports = append(ports, port.Port)
	}
	ports = lists.Filter(ports, func(port int32) bool { return backend.PortIndex(service, port) >= 0 })
	for _, port := range ports {
		there := in.inputAt(backend.RefTo(service, port))
		chain := there.Served
		if len(there.Answers) == 0 {
			chain = there.Chain
		}
		if chain != nil && there.Verifies(chain) && in.Verified() {
			return backend.RefTo(service, port), true
		}
	}
	return backend.RefTo(service, append(ports, in.Ref.Port)[0]), false
}

// mayBeTrusted reports whether nothing says that a Service is another product's:
// the hooks' CA signed its certificate, or that certificate could not be seen.
func (in *input) mayBeTrusted(ref snapshot.ServiceRef) bool {
	there := in.inputAt(ref)
	if there.Chain == nil {
		return len(there.Pods) > 0 || !there.Service.PodsKnown
	}
	return backend.SignaturePath(there.Chain[0], there.Chain[1:], in.Hooks[0].CABundle.Certs) != nil
}

// misnamedService goes by names, since manifests have no certificate being served.
func (in *input) misnamedService() *Finding {
	if in.Service == nil || !in.Service.Absent {
		return nil
	}
	meant, certainty := in.meantService()
	if meant == nil || meant.Name != in.Ref.Name && in.MakesOwnService() {
		return nil
	}
	f := found("The hook calls Service %s, but the release has its Service at %s.", in.Name, backend.RefTo(meant, 0)).given(certainty).
		because("%s", in.whyUnserved()).
		because("Service %s is at %s:%d", backend.RefTo(meant, 0), meant.Source.File, meant.Source.Line)
	if meant.Namespace != in.Ref.Namespace && slices.ContainsFunc(in.Hooks, func(h *snapshot.Hook) bool { return h.CRD != nil }) {
		f.because("a CRD often has its namespace hard-coded, because Helm does not template the crds directory")
	}
	// Some programs ship a stand-in, and write their own address over it.
	if there := in.inputAt(backend.RefTo(meant, in.Ref.Port)); slices.ContainsFunc(there.Workloads, func(w *snapshot.Workload) bool {
		registers := there.Registers(w, in.Hooks[0])
		return registers == backend.Proven || registers == backend.Likely && w.Rights != nil && !there.Delegates()
	}) {
		f.because("%s has the right to correct that when it starts", there.Subject()).given(backend.Likely)
	}
	// Another name would break the hooks that do find the Service.
	renamable := meant.Namespace == in.Ref.Namespace && len(in.HooksOf(meant)) == 0
	if certs := in.SecretCertificates(); renamable && slices.ContainsFunc(certs, in.ForHost) && !backend.ForService(meant, certs...) {
		return f.at(meant.Source).because("the certificate is for %s too", in.Host).orEdit("rename Service %s to %s", meant.Name, in.Ref.Name)
	}
	return f.orEdit("set the service of %s to name %s, namespace %s, wherever the release is installed", prose.Registrations(in.Hooks), meant.Name, meant.Namespace)
}

// meantService returns the Service of the manifests that is likeliest to be the hooks', or nil.
func (in *input) meantService() (*snapshot.Service, backend.Certainty) {
	for _, s := range in.Namesakes() {
		if s.Source != nil {
			return s, backend.Proven
		}
	}
	// Another namespace that the release fills has its own products. One that it does
	// not fill may be a prerequisite's.
	scope, certainty := in.Ref.Namespace, backend.Proven
	if len(in.Namespace.Workloads) == 0 {
		if scope = ""; !in.HasController() {
			certainty = backend.Likely
		}
	}
	hasPort := func(s *snapshot.Service) bool { return backend.PortIndex(s, in.Ref.Port) >= 0 && s.Source != nil }
	for _, s := range in.RenamedServices(scope) {
		// An add-on's webhook is often named after its parent's, and stands beside it.
		if hasPort(s) && (len(in.HooksOf(s)) == 0 || s.Namespace != in.Ref.Namespace || in.HasController()) {
			return s, backend.Proven
		}
	}
	for _, s := range in.ServicesIn(scope, false) {
		if hasPort(s) && forWebhook(s) && len(in.At(backend.RefTo(s, in.Ref.Port)).Pods) > 0 {
			return s, certainty
		}
	}
	if called := lists.Filter(in.ServicesIn(scope, true), hasPort); len(called) > 0 && in.Hooks[0].API == nil && certainty == backend.Proven {
		return called[0], backend.Likely
	}
	return nil, backend.Unknown
}

func forWebhook(service *snapshot.Service) bool {
	return backend.WebhookName.MatchString(service.Name) ||
		slices.ContainsFunc(service.Ports, func(p corev1.ServicePort) bool { return backend.WebhookName.MatchString(p.Name + p.TargetPort.StrVal) })
}
