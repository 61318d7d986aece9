package cause

import (
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var wrongServiceRef = &Cause{
	ID: "wrong-service-ref", Family: Routing,
	Title:       "The hook names a Service that lives elsewhere",
	Explanation: "The registration hard-codes a namespace or a name, and the product was installed under another. CRDs are prone to it, because Helm does not template them.",
	Tell:        "kubectl get services -A shows a Service of that name, or of the same release, in another place.",
	Repair:      "Points the hooks at the one Service of the same product whose certificate verifies against their caBundle. With no caBundle to check, or with no mark of the same release, it needs --set service=NAMESPACE/NAME.",
	Symptoms:    Weights{symptom.ServiceNotFound: 7, symptom.DiscoveryFailed: 3},
	Clues:       []symptom.Clue{symptom.Conversion, symptom.FreshInstall},
	check:       checkServiceRef,
	inFiles:     manifestCheck.serviceElsewhere,
}

func checkServiceRef(q *input) *Finding {
	if !q.SelectsNothing() || q.Hooks[0].URL != "" || !q.Service.Absent && q.Intended() != nil {
		return nil
	}
	var proven, likely []snapshot.ServiceRef
	for _, service := range q.OtherServices() {
		ref, verified := q.tryService(service)
		unbundled := !slices.ContainsFunc(q.Hooks, func(h *snapshot.Hook) bool { return len(h.CABundle.Certs) > 0 })
		switch {
		case verified:
			proven = append(proven, ref)
		case service.Name == q.Ref.Name && len(q.Snapshot.HooksOf(service)) == 0 && (unbundled || q.mayBeTrusted(ref)):
			likely = append(likely, ref)
		}
	}
	if len(proven) > 0 {
		// A namesake says nothing beside proof, and may be another product's.
		likely = nil
	}
	chosen := q.Snapshot.Service(q.answers.Set[plan.SetService])
	if len(proven)+len(likely) == 0 && chosen == nil {
		return nil
	}

	f := found("The hook calls Service %s, but its backend is elsewhere.", q.Name).because("%s", q.vacancy())
	for _, ref := range proven {
		f.because("Service %s serves a certificate that verifies against the caBundle", ref)
	}
	for _, ref := range likely {
		f.because("Service %s has the same name, and no hook calls it", ref)
	}
	switch {
	case chosen != nil:
		ref, _ := q.tryService(chosen)
		p := q.remedy.Repoint(ref)
		p.Requested = true
		return f.repairedBy(p)
	case len(proven) == 1:
		f.Summary = strings.Replace(f.Summary, "elsewhere", "Service "+proven[0].String(), 1)
		return f.repairedBy(q.remedy.Repoint(proven[0]))
	case len(proven) == 0 && len(likely) == 1:
		return f.repairedBy(remedy.Ask(plan.SetService, likely[0].String(),
			"point %s at Service %s, if that is the right one: it will be sent their objects", prose.Registrations(q.Hooks), likely[0]))
	}
	return f.repairedBy(remedy.Ask(plan.SetService, "NAMESPACE/NAME", "point %s at the right Service", prose.Registrations(q.Hooks)))
}

// tryService finds the port of a Service that the hooks would call, and reports
// whether the certificate there verifies against their own caBundle.
func (q *input) tryService(service *snapshot.Service) (ref snapshot.ServiceRef, verified bool) {
	ports := []int32{q.Ref.Port}
	for _, port := range service.Ports {
		ports = append(ports, port.Port)
	}
	ports = lists.Filter(ports, func(port int32) bool { return service.PortIndex(port) >= 0 })
	for _, port := range ports {
		there := q.inputAt(service.Ref(port))
		chain := there.Served
		if len(there.Answers) == 0 {
			chain = there.Chain
		}
		if chain != nil && there.Verifies(chain) && q.Verified() {
			return service.Ref(port), true
		}
	}
	return service.Ref(append(ports, q.Ref.Port)[0]), false
}

// mayBeTrusted reports whether nothing says that a Service is another product's:
// the hooks' CA signed its certificate, or that certificate could not be seen.
func (q *input) mayBeTrusted(ref snapshot.ServiceRef) bool {
	there := q.inputAt(ref)
	if there.Chain == nil {
		return len(there.Pods) > 0 || !there.Service.PodsKnown
	}
	return backend.SignaturePath(there.Chain[0], there.Chain[1:], q.Hooks[0].CABundle.Certs) != nil
}
