package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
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

// Reissuing lists the namespaces in which a plan would change what a Secret holds.
func Reissuing(snap *snapshot.Snapshot, answers plan.Answers) (namespaces []string) {
	for facts, finding := range Find(snap, answers) {
		if finding != nil && slices.ContainsFunc(finding.Plan.Changes, func(c plan.Change) bool { return c.Object.Kind == "Secret" || c.Object.Kind == "Certificate" }) {
			namespaces = append(namespaces, facts.Namespace.Name)
		}
	}
	return lists.Set(namespaces)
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
