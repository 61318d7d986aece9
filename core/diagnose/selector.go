package diagnose

import (
	"crypto/x509"
	"maps"
	"slices"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

var selectorMatchesNothing = &Cause{
	ID: SelectorMatchesNothing, Family: Routing,
	Title:       "The Service selects no pod",
	Explanation: "The workload runs, but its labels and the Service's selector have drifted apart, often through a chart's name override or a kustomize label.",
	Tell:        "The pods are ready, and kubectl get endpointslices shows none for the Service.",
	Repair:      "Sets the selector to that of the workload that holds the Service's certificate.",
	Symptoms:    Weights{symptom.NoEndpoints: 5, symptom.ConnectionRefused: 4, symptom.DiscoveryFailed: 2},
	check: func(q *inquiry) *Finding {
		if !q.vacant() || q.Service.Absent || len(q.claimants()) == 0 {
			return nil
		}
		f := found("Service %s selects no pod.", q.Service.Name).because("%s", q.vacancy())
		f.Source = q.Service.Source
		home := q.home()
		if home == nil {
			return f.repairedBy(byHand("set the selector of Service %s to the labels of the right one of %s", q.Name, list(q.claimants())))
		}
		return q.reselect(f, home)
	},
}

var selectorMatchesForeignPods = &Cause{
	ID: SelectorMatchesForeignPods, Family: Impostor,
	Title:       "The Service selects another workload's pods",
	Explanation: "The selector is aimed at a sibling, or is so wide that it takes in other pods too. Those answer with their own certificate, or not at all, so a wide selector fails only some of the time.",
	Tell:        "kubectl get endpointslices for the Service lists pods of another workload.",
	Repair:      "Sets the selector to that of the workload that holds the Service's certificate.",
	Symptoms:    Weights{symptom.WrongName: 5, symptom.UnknownAuthority: 2, symptom.ConnectionRefused: 5, symptom.HTTPResponse: 2, symptom.PathNotFound: 3},
	Clues:       []symptom.Clue{symptom.SiblingName, symptom.ReadyEndpoint, symptom.Intermittent},
	check:       checkForeignPods,
}

func checkForeignPods(q *inquiry) *Finding {
	home := q.home()
	// Another backend that runs this one's image by mistake has its certificate too.
	if home == nil || q.spokenFor(home) && slices.ContainsFunc(q.workloads, func(w *snapshot.Workload) bool {
		return w.Name == q.Service.Name && home.Template.Runs(w.Template.Containers[0].Image)
	}) {
		return nil
	}
	suspects := q.endpoints
	if len(suspects) == 0 && !slices.Contains(q.workloads, home) {
		suspects = q.Pods
	}
	foreign := snapshot.Filter(suspects, func(pod *snapshot.Pod) bool {
		w := q.Namespace.WorkloadOf(pod)
		if w == home || q.answersToName(pod) {
			return false
		}
		// A workload that holds the certificate is foreign only beside one that works.
		holder := w != nil && q.claim(w) >= holdsCert
		if handshake := q.Answer(pod); handshake != nil {
			return !holder || slices.Contains(q.workloads, home) && q.claim(home) >= servesCert
		}
		// A call that passed may have been lucky in its endpoint.
		return !holder && q.claim(home) >= holdsCert && (!q.passed() || slices.ContainsFunc(pod.Spec.Mounts, func(m snapshot.Mount) bool {
			secret := q.Namespace.Secret(m.Secret)
			return secret != nil && q.forAnotherService(secret.Certificates())
		}))
	})
	if len(foreign) == 0 {
		return nil
	}
	other := "pod " + foreign[0].Name
	if w := q.Namespace.WorkloadOf(foreign[0]); w != nil {
		other = w.String()
	}
	f := found("Service %s sends the hook's traffic to %s, but %s serves it.", q.Service.Name, other, home).
		because("its selector %s matches pod %s", selectorText(q.Service.Selector), foreign[0].Name)
	if handshake := q.Answer(foreign[0]); handshake != nil {
		f.because("%s", describe(answer{handshake, foreign[0]}))
	}
	return q.reselect(f, home)
}

func (q *inquiry) reselect(f *Finding, home *snapshot.Workload) *Finding {
	selector := home.PodLabels
	if own := home.Selector; own != nil && len(own.MatchLabels) > 0 {
		// The workload's own selector lasts across releases; its pods' labels may not.
		shared := slices.ContainsFunc(q.Namespace.Pods, func(p *snapshot.Pod) bool {
			return q.Namespace.WorkloadOf(p) != home && (&snapshot.Service{Selector: own.MatchLabels}).Selects(p.Labels)
		})
		if !shared {
			selector = own.MatchLabels
		}
	}
	if q.claim(home) >= holdsCert {
		f.because("%s has the certificate for %s, and pods labelled %s", home, q.Host, selectorText(selector))
	} else {
		f.because("%s fits the Service by name or port, and has pods labelled %s", home, selectorText(selector))
	}
	if maps.Equal(selector, q.Service.Selector) {
		return f.repairedBy(byHand("give the pods of %s a label of their own, and add it to the selector of Service %s", home, q.Name))
	}
	var c changes
	c.patch(serviceObject(q.Service), replace(plan.Field("spec", "selector"), q.Service.Selector, selector))
	return f.repairedBy(plan.Plan{Summary: "select the pods of " + home.String(), Changes: c, Lasting: lasting(q.Service.Meta)})
}

// How strong a workload's claim to the Service is. Affinity breaks ties.
const (
	fitsService = 1000
	holdsCert   = 2000
	servesCert  = 3000
)

func (q *inquiry) claim(w *snapshot.Workload) int {
	pods := q.Namespace.PodsOf(w)
	affinity := q.Affinity(w)
	if slices.ContainsFunc(pods, q.answersToName) {
		return servesCert + affinity
	}
	if q.spokenFor(w) {
		return 0
	}
	for _, pod := range pods {
		if slices.ContainsFunc(pod.Handshakes, func(h snapshot.Handshake) bool { return len(h.Chain) > 0 && q.forUs(h.Chain[0]) }) {
			return holdsCert + affinity
		}
	}
	forTLS := false
	for _, mount := range w.Template.Mounts {
		secret := q.Namespace.Secret(mount.Secret)
		if secret != nil && slices.ContainsFunc(secret.Certificates(), q.forUs) {
			return holdsCert + affinity
		}
		forTLS = forTLS || mount.Purpose >= snapshot.ForTLS && (secret == nil || !q.speaksAgainst(w, secret.Certificates()))
	}
	target, _ := q.TargetPort()
	if w.Name == q.Service.Name || forTLS && w.Template.Has(target) {
		return fitsService + affinity
	}
	return 0
}

// speaksAgainst reports whether the certificates that a workload mounts show it to
// have another job. One that the Service does not select needs the hooks' CA to
// vouch for it: any site has a certificate and a port 8443.
func (q *inquiry) speaksAgainst(w *snapshot.Workload, certs snapshot.Certificates) bool {
	vouched := func(cert *x509.Certificate) bool { return lineage(cert, certs, q.Hooks[0].CABundle.Certs) != nil }
	return q.forAnotherService(certs) || len(certs) > 0 && !slices.Contains(q.workloads, w) && !slices.ContainsFunc(certs, vouched)
}

// spokenFor reports whether a workload is behind another hook's Service, and not
// behind this one.
func (q *inquiry) spokenFor(w *snapshot.Workload) bool {
	return !slices.Contains(q.workloads, w) && slices.ContainsFunc(q.Namespace.Services, func(s *snapshot.Service) bool {
		return s != q.Service && s.Selects(w.PodLabels) && len(q.snap.HooksOf(s)) > 0
	})
}

// claimants lists the workloads that the Service may be meant for, likeliest first.
func (q *inquiry) claimants() []*snapshot.Workload {
	if q.Service == nil {
		return nil
	}
	claims := map[*snapshot.Workload]int{}
	workloads := snapshot.Filter(q.Namespace.Workloads, func(w *snapshot.Workload) bool {
		if w.Kind != "Job" {
			claims[w] = q.claim(w)
		}
		return claims[w] > 0
	})
	slices.SortStableFunc(workloads, func(a, b *snapshot.Workload) int { return claims[b] - claims[a] })
	return workloads
}

// home is the one workload that the Service is meant for, or nil.
func (q *inquiry) home() *snapshot.Workload {
	// A backend that answers to its name throughout has nothing to look for.
	if q.allAnswerToName() {
		return nil
	}
	workloads := q.claimants()
	if len(workloads) == 0 || len(workloads) > 1 && q.claim(workloads[0]) == q.claim(workloads[1]) {
		return nil
	}
	if q.Service.Absent && q.claim(workloads[0]) < holdsCert {
		return nil
	}
	return workloads[0]
}
