package diagnose

import (
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

var wrongServiceRef = &Cause{
	ID: WrongServiceRef, Family: Routing,
	Title:       "The hook names a Service that lives elsewhere",
	Explanation: "The registration hard-codes a namespace or a name, and the product was installed under another. CRDs are prone to it, because Helm does not template them.",
	Tell:        "kubectl get services -A shows a Service of that name, or of the same release, in another place.",
	Repair:      "Points the hooks at the one Service of the same product whose certificate verifies against their caBundle. With no caBundle to check, or in another namespace with no mark of the same release, it needs --set service=NAMESPACE/NAME.",
	Symptoms:    Weights{symptom.ServiceNotFound: 7, symptom.DiscoveryFailed: 3},
	Clues:       []symptom.Clue{symptom.Conversion, symptom.FreshInstall},
	check:       checkServiceRef,
}

func checkServiceRef(q *inquiry) *Finding {
	if !q.SelectsNothing() || q.Hooks[0].URL != "" || !q.Service.Absent && q.Intended() != nil {
		return nil
	}
	var proven, likely []snapshot.ServiceRef
	for _, service := range q.Snapshot.Candidates(q.Backend) {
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
		p := q.repoint(ref)
		p.Requested = true
		return f.repairedBy(p)
	case len(proven) == 1:
		f.Summary = strings.Replace(f.Summary, "elsewhere", "Service "+proven[0].String(), 1)
		return f.repairedBy(q.repoint(proven[0]))
	case len(proven) == 0 && len(likely) == 1:
		return f.repairedBy(ask(plan.SetService, likely[0].String(),
			"point %s at Service %s, if that is the right one: it will be sent their objects", prose.Registrations(q.Hooks), likely[0]))
	}
	return f.repairedBy(ask(plan.SetService, "NAMESPACE/NAME", "point %s at the right Service", prose.Registrations(q.Hooks)))
}

// inquireAt is the inquiry that the hooks would give if they called another Service.
func (q *inquiry) inquireAt(ref snapshot.ServiceRef) *inquiry {
	backend := q.Snapshot.BackendAt(ref)
	backend.Hooks = prose.Map(q.Hooks, func(h *snapshot.Hook) *snapshot.Hook {
		unprobed := *h
		unprobed.Probes = snapshot.HookProbes{}
		return &unprobed
	})
	if q.Hooks[0].URL != "" {
		backend.Host = q.Host
	}
	return newInquiry(q.Snapshot, q.census, backend, plan.Answers{})
}

// tryService finds the port of a Service that the hooks would call, and reports
// whether the certificate there verifies against their own caBundle.
func (q *inquiry) tryService(service *snapshot.Service) (ref snapshot.ServiceRef, verified bool) {
	ports := []int32{q.Ref.Port}
	for _, port := range service.Ports {
		ports = append(ports, port.Port)
	}
	ports = snapshot.Filter(ports, func(port int32) bool { return service.PortIndex(port) >= 0 })
	for _, port := range ports {
		there := q.inquireAt(service.Ref(port))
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
func (q *inquiry) mayBeTrusted(ref snapshot.ServiceRef) bool {
	there := q.inquireAt(ref)
	if there.Chain == nil {
		return len(there.Pods) > 0 || !there.Service.PodsKnown
	}
	return backend.SignaturePath(there.Chain[0], there.Chain[1:], q.Hooks[0].CABundle.Certs) != nil
}

func (q *inquiry) repoint(to snapshot.ServiceRef) plan.Plan {
	var c changes
	for _, hook := range q.Hooks {
		service := clientConfig(hook).Field("service")
		for _, edit := range []plan.Edit{
			replace(service.Field("namespace"), q.Ref.Namespace, to.Namespace),
			replace(service.Field("name"), q.Ref.Name, to.Name),
			replace(service.Field("port"), q.Ref.Port, to.Port),
		} {
			if edit.From != edit.To {
				c.patch(hookObject(hook), edit)
			}
		}
	}
	return plan.Plan{Summary: "point " + prose.Registrations(q.Hooks) + " at Service " + to.String(), Changes: c, Lasting: lasting(q.Hooks[0].Meta)}
}

func (q *inquiry) vacancy() string {
	if q.Service.Absent {
		return "there is no Service " + q.Ref.Name + " in namespace " + q.Ref.Namespace
	}
	return "no pod or workload matches its selector " + selectorText(q.Service.Selector)
}

var orphanedRegistration = &Cause{
	ID: OrphanedRegistration, Family: Routing,
	Title:       "The hook outlived its backend",
	Explanation: "The product was uninstalled, or never fully installed, and its cluster-wide registration was left behind.",
	Tell:        "Nothing of the product is left: no Service of that name in any namespace, or no workload behind it.",
	Repair:      "Reinstall the product, or remove the registration with --allow delete-registration. A CRD is never deleted: --allow disable-conversion saves its objects and turns conversion off, where the schemas agree.",
	Symptoms:    Weights{symptom.ServiceNotFound: 8, symptom.NoEndpoints: 3, symptom.ConnectionRefused: 3, symptom.DiscoveryFailed: 8},
	Clues:       []symptom.Clue{symptom.Uninstalled},
	check: func(q *inquiry) *Finding {
		if !q.SelectsNothing() || !q.Snapshot.Searched || !q.Service.Absent && len(q.Candidates()) > 0 {
			return nil
		}
		f := found("The hook calls Service %s, and nothing in the cluster stands behind it.", q.Name).
			because("%s", q.vacancy()).
			because("no other Service of that name or release verifies against the caBundle")
		// A workload that holds the certificate is a backend that lost only its Service.
		if home := q.Intended(); home != nil {
			f.Summary = "The hook calls Service " + q.Name + ", which is gone."
			return f.because("%s still holds a certificate for %s", home, q.Host).
				repairedBy(q.withdraw("create Service " + q.Name + " again, for the pods of " + home.String()))
		}
		return f.repairedBy(q.withdraw("reinstall the product that served it"))
	},
}

// withdraw plans the last resort: to stop the API server calling the hooks.
func (q *inquiry) withdraw(instead string) plan.Plan {
	p := plan.Plan{Next: instead, Lasting: lasting(q.Hooks[0].Meta)}
	var c changes
	var removed, unconverted []*snapshot.Hook
	for _, hook := range q.Hooks {
		object := hookObject(hook)
		switch {
		case hook.CRD != nil && !schemasAgree(hook.CRD):
			p.Next += "; conversion of " + hook.Object + " cannot be turned off, because its versions have different schemas"
		case hook.CRD != nil:
			conversion := plan.Field("spec", "conversion")
			c.patch(object, replace(conversion.Field("strategy"), "Webhook", "None"), plan.Edit{Path: conversion.Field("webhook"), Unread: true})
			p.Save, unconverted = append(p.Save, hook.Object), append(unconverted, hook)
		case !whole(q.Hooks, hook):
			c.patch(object, plan.Edit{Path: plan.Field("webhooks").Named(hook.Name), Unread: true})
			removed = append(removed, hook)
		default:
			c.write(plan.Delete, object)
			removed = append(removed, hook)
		}
	}
	var parts []string
	if len(removed) > 0 {
		parts = append(parts, "remove the registration of "+prose.HookNames(removed))
	}
	if len(unconverted) > 0 {
		parts = append(parts, "save the objects of "+prose.Registrations(unconverted)+" and turn conversion off")
	}
	p.Summary, p.Changes = strings.Join(parts, ", and "), c
	return p
}

// schemasAgree reports whether relabelling an object is all that conversion takes.
func schemasAgree(crd *snapshot.CRD) bool {
	return !slices.ContainsFunc(crd.Versions, func(v snapshot.CRDVersion) bool { return v.Schema != crd.Versions[0].Schema })
}
