package explain

import (
	"fmt"
	"slices"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
)

// A cause starts with its declared weight for the symptom, from 1 to 9, and
// gains these for each clue that it declares.
const (
	// decisive puts a cause ahead of all that lack the clue.
	decisive = 10
	// suggestive is for what a text mentions, which may be beside the point.
	suggestive = 4.5
	// slight reorders near equals.
	slight = 1.5
)

type weighedClue struct {
	strength float64
	says     string
	// rulesOut is the clue that cannot be true as well.
	rulesOut symptom.Clue
}

var clues = map[symptom.Clue]weighedClue{
	symptom.NodeName:        {strength: decisive, says: "the certificate is for a name like a node's"},
	symptom.SiblingName:     {strength: decisive, says: "the certificate is for another Service of the namespace"},
	symptom.OtherNamespace:  {strength: decisive, says: "the certificate is for this Service in another namespace"},
	symptom.OwnName:         {strength: decisive, says: "the certificate is for this Service, but not as NAME.NAMESPACE.svc"},
	symptom.NoNames:         {strength: decisive, says: "the certificate has no DNS names"},
	symptom.Localhost:       {strength: decisive, says: "the certificate is for localhost alone"},
	symptom.TooEarly:        {strength: decisive, says: "the validity has not begun", rulesOut: symptom.TooLate},
	symptom.TooLate:         {strength: decisive, says: "the validity has ended", rulesOut: symptom.TooEarly},
	symptom.SameIssuerName:  {strength: decisive, says: "the caBundle has a CA of the right name with another key"},
	symptom.OwnPods:         {strength: decisive, says: "the refused request seems to make the backend's own pods"},
	symptom.ManagedNetwork:  {strength: decisive, says: "the wording is that of a managed control plane"},
	symptom.NeverConnected:  {strength: suggestive, says: "no connection was ever made"},
	symptom.ReadyEndpoint:   {strength: suggestive, says: "a pod's own port was dialled, so the Service has a ready pod"},
	symptom.CertSecretNamed: {strength: slight, says: "the Secret or its volume is named like a certificate's"},
	symptom.Conversion:      {strength: slight, says: "the hook is a CRD's, which charts seldom adapt to the release"},

	symptom.Uninstalled:   {strength: suggestive, says: "the text mentions an uninstall"},
	symptom.Upgraded:      {strength: slight, says: "the text mentions an upgrade"},
	symptom.FreshInstall:  {strength: slight, says: "the text shows a fresh install"},
	symptom.PodsFailing:   {strength: suggestive, says: "the text shows pods that crash or cannot start"},
	symptom.Firewall:      {strength: suggestive, says: "the text mentions a firewall, a proxy or a private cluster"},
	symptom.Policy:        {strength: suggestive, says: "the text mentions a NetworkPolicy"},
	symptom.Mesh:          {strength: suggestive, says: "the text mentions a service mesh"},
	symptom.HostNetwork:   {strength: suggestive, says: "the text mentions hostNetwork or port 10250"},
	symptom.CAInjection:   {strength: suggestive, says: "the text mentions CA injection"},
	symptom.EmptyBundle:   {strength: suggestive, says: "the text shows an empty caBundle"},
	symptom.Intermittent:  {strength: suggestive, says: "the text says that it comes and goes"},
	symptom.ImageOverride: {strength: suggestive, says: "the text mentions overridden images"},
}

// candidates scores the causes of a match by its own clues, and by those
// around it.
func candidates(m symptom.Match, around []symptom.Clue, causes []diagnose.Cause) []Candidate {
	found := slices.Concat(m.Clues, around)
	var all []Candidate
	for _, cause := range causes {
		weight := cause.Symptoms[m.Symptom]
		if weight == 0 || ruledOut(cause, found) {
			continue
		}
		c := Candidate{Cause: cause.ID, Title: cause.Title, Tell: cause.Tell, score: float64(weight)}
		for _, clue := range found {
			if slices.Contains(cause.Clues, clue) {
				c.score += clues[clue].strength
				c.Because = append(c.Because, clues[clue].says)
			}
		}
		all = append(all, c)
	}
	return all
}

func ruledOut(cause diagnose.Cause, found []symptom.Clue) bool {
	return slices.ContainsFunc(found, func(clue symptom.Clue) bool {
		return slices.Contains(cause.Clues, clues[clue].rulesOut) && !slices.Contains(cause.Clues, clue)
	})
}

// corroborate returns the candidates of groups[i], raising those that would
// also explain another symptom in the text. That symptom's say is split among
// its own candidates, so one with a single cause is decisive, and one with
// many hardly counts.
func corroborate(i int, groups []symptom.Group, alone [][]Candidate) []Candidate {
	ranked := append([]Candidate{}, alone[i]...)
	heard := map[symptom.ID]bool{groups[i].Symptom: true}
	for j, other := range groups {
		if heard[other.Symptom] || !maybeSameBackend(groups[i].Match, other.Match) {
			continue
		}
		heard[other.Symptom] = true
		var total float64
		for _, c := range alone[j] {
			total += c.score
		}
		for _, c := range alone[j] {
			k := slices.IndexFunc(ranked, func(r Candidate) bool { return r.Cause == c.Cause })
			if k < 0 {
				continue
			}
			share := c.score / total
			ranked[k].score += decisive * share
			if share >= 0.5 {
				ranked[k].Because = append(slices.Clip(ranked[k].Because), fmt.Sprintf("it would also explain the text's %s", other.Symptom))
			}
		}
	}
	return ranked
}

// maybeSameBackend is true unless the errors name different backends. A pod's
// own log and events name none.
func maybeSameBackend(a, b symptom.Match) bool {
	agree := func(x, y string) bool { return x == "" || y == "" || x == y }
	if a.Namespace == "" || b.Namespace == "" {
		return agree(a.Service, b.Service) && agree(a.Hook, b.Hook) && agree(a.GroupVersion, b.GroupVersion)
	}
	return a.Backend() == b.Backend()
}
