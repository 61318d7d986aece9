package symptom

import (
	"cmp"
	"slices"
	"strings"
)

// MaxGroups is the most groups that [Scan] keeps of one symptom, and the most
// hooks that it lists in one group.
const MaxGroups = 100

// Group is one symptom of one backend, however often and through however many
// hooks it showed. Its Match is the fullest of them, with the clues of all.
type Group struct {
	Match
	Count int `json:"count"`
	// Hooks names the admission webhooks, the converted kinds (as KIND.GROUP)
	// and the aggregated APIs (as GROUP/VERSION) that failed so.
	Hooks []string `json:"hooks,omitempty"`
}

// A subject is a hook as an error names it.
type subject struct{ hook, groupVersion, kind string }

func (s subject) String() string {
	if s.kind == "" {
		return cmp.Or(s.hook, s.groupVersion)
	}
	group, _, _ := strings.Cut(s.groupVersion, "/")
	return s.kind + "." + group
}

type groupKey struct {
	symptom ID
	// name is a Service, a host, a Secret or, failing those, a hook.
	namespace, name string
}

func keyOf(m *Match) groupKey {
	host := m.Host
	if m.Kind == "" && m.GroupVersion != "" {
		// The aggregator names whichever endpoint it tried.
		host = ""
	}
	return groupKey{m.Symptom, m.Namespace, cmp.Or(m.Service, host, m.Secret, m.Hook, m.GroupVersion)}
}

type openGroup struct {
	Group
	subjects map[subject]bool
}

// A grouper groups matches. It copies what it keeps, so as not to pin the text
// that they came from.
type grouper struct {
	groups  []*openGroup
	byKey   map[groupKey]*openGroup
	counts  map[ID]int
	omitted int
}

func (gr *grouper) add(m *Match) {
	g := gr.byKey[keyOf(m)]
	if g == nil {
		if gr.counts[m.Symptom] == MaxGroups {
			gr.omitted++
			return
		}
		if gr.byKey == nil {
			gr.byKey, gr.counts = map[groupKey]*openGroup{}, map[ID]int{}
		}
		g = &openGroup{Group{Match: m.clone()}, map[subject]bool{}}
		gr.groups, gr.byKey[keyOf(&g.Match)] = append(gr.groups, g), g
		gr.counts[m.Symptom]++
	}
	g.merge(m, 1)
	if s := (subject{m.Hook, m.GroupVersion, m.Kind}); s != (subject{}) && len(g.subjects) < MaxGroups && !g.subjects[s] {
		s = subject{strings.Clone(s.hook), strings.Clone(s.groupVersion), strings.Clone(s.kind)}
		g.subjects[s] = true
		if !slices.Contains(g.Hooks, s.String()) {
			g.Hooks = append(g.Hooks, s.String())
		}
	}
}

func (g *Group) merge(m *Match, count int) {
	g.Count += count
	if fullness(m) > fullness(&g.Match) {
		clues := g.Clues
		g.Match = m.clone()
		g.Clues = clues
	}
	for _, clue := range m.Clues {
		g.add(clue)
	}
}

// fullness tells a whole error from a title or a quotation of part of it.
func fullness(m *Match) int {
	n := 0
	for _, field := range [...]string{m.Hook, m.GroupVersion, m.Service, m.Namespace} {
		if field != "" {
			n++
		}
	}
	return n
}

// finish merges each fragment into the one group that tells it in full.
func (gr *grouper) finish() []Group {
	for _, part := range gr.groups {
		var whole []*openGroup
		for _, g := range gr.groups {
			if g != part && g.Count > 0 && part.fragmentOf(&g.Group) {
				whole = append(whole, g)
			}
		}
		switch {
		case len(whole) > 0 && whole[0].Symptom != part.Symptom:
			// It said only that the call failed, and another says why.
			part.Count = 0
		case len(whole) == 1:
			whole[0].merge(&part.Match, part.Count)
			part.Count = 0
		}
	}
	var groups []Group
	for _, g := range gr.groups {
		if g.Count > 0 {
			groups = append(groups, g.Group)
		}
	}
	return groups
}

// fragmentOf reports whether whole says all that g does, and more.
func (g *Group) fragmentOf(whole *Group) bool {
	within := func(part, whole string) bool { return part == "" || part == whole }
	if !within(g.Service, whole.Service) || !within(g.Namespace, whole.Namespace) || g.Secret != whole.Secret {
		return false
	}
	if g.Symptom == CallFailed || g.Symptom == DiscoveryFailed {
		named := g.Service != "" || len(g.Hooks) > 0
		if named && whole.Symptom != CallFailed && whole.Symptom != Denied && whole.Symptom != g.Symptom {
			return g.Service != "" || subset(g.Hooks, whole.Hooks)
		}
	}
	return g.Symptom == whole.Symptom && fullness(&g.Match) < fullness(&whole.Match) &&
		within(g.Host, whole.Host) && subset(g.Hooks, whole.Hooks)
}

func subset(part, whole []string) bool {
	return !slices.ContainsFunc(part, func(s string) bool { return !slices.Contains(whole, s) })
}

func (m *Match) clone() Match {
	c := *m
	c.Text, c.Names, c.Clues = oneLine(m.Text), slices.Clone(m.Names), slices.Clone(m.Clues)
	for _, field := range []*string{&c.Hook, &c.GroupVersion, &c.Kind, &c.Service, &c.Namespace, &c.Host, &c.Secret, &c.Via, &c.Text} {
		*field = strings.Clone(*field)
	}
	for i, name := range c.Names {
		c.Names[i] = strings.Clone(name)
	}
	return c
}
