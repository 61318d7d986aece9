package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

func (q *input) reselect(f *Finding, home *snapshot.Workload) *Finding {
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
	if q.Claim(home) >= backend.HoldsCert {
		f.because("%s has the certificate for %s, and pods labelled %s", home, q.Host, selectorText(selector))
	} else {
		f.because("%s fits the Service by name or port, and has pods labelled %s", home, selectorText(selector))
	}
	return f.repairedBy(q.remedy.Select(home, selector))
}
