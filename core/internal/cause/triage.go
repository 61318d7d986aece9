package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// Suspects picks the backends that look broken on first evidence, and says what
// more it would take to tell why.
func Suspects(snap *snapshot.Snapshot) []backend.Suspect {
	var suspects []backend.Suspect
	for _, b := range backend.All(snap) {
		in := newInput(b, plan.Answers{})
		finding := in.conclude()
		// With no handshake, only a closer look tells whose the pods are.
		if (finding == nil || finding.Cause == rulesMatchNothing) && (len(in.Answers) > 0 || len(in.WorkloadNames()) < 2) {
			continue
		}
		itself := in.AllAnswerToName()
		accounted := in.Secret != nil && in.Secret.Mount != nil && len(in.Secret.Chain) > 0 && in.ForHost(in.Secret.Chain[0]) &&
			(len(in.Distrusting) == 0 || in.StoredIssuer() != nil)
		suspects = append(suspects, backend.Suspect{
			Backend: b,
			Search:  !accounted || !itself && len(in.WorkloadNames()) != 1,
			Scan:    !itself || len(in.ReviewedWith(snapshot.NoSuchPath)) > 0,
		})
	}
	return suspects
}

// Premature reports whether a program has yet to show if it will open its port.
// Evidence that is taken up to [ListeningTime] later settles that.
func Premature(snap *snapshot.Snapshot) bool {
	// Such pods are rare, and only they are worth a diagnosis.
	for _, namespace := range snap.Namespaces {
		if slices.ContainsFunc(namespace.Pods, func(p *snapshot.Pod) bool { return mayYetListen(p, snap.Taken) }) {
			for _, finding := range Find(snap, plan.Answers{}) {
				if finding != nil && finding.premature {
					return true
				}
			}
			break
		}
	}
	return false
}
