package neighbours

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
)

// totals counts the verdicts, in all and for each kind of neighbour, and lists
// the unresolved trials.
func totals(trials []*trial) string {
	verdicts := []verdict{cured, leftToPerson, unresolved, harmed, notRun}
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, v := range verdicts {
		fmt.Fprint(table, "\t", v)
	}
	row := func(name string, counts func(*trial) bool) {
		count := map[verdict]int{}
		for _, t := range trials {
			if counts(t) {
				count[t.verdict]++
			}
		}
		fmt.Fprint(table, "\n", name)
		for _, v := range verdicts {
			fmt.Fprint(table, "\t", count[v])
		}
	}
	row("all", func(*trial) bool { return true })
	row("must be cured", (*trial).mustBeCured)
	for _, k := range slices.Concat(kinds, []kind{installerKind}) {
		row(k.name, func(t *trial) bool {
			return slices.ContainsFunc(t.neighbours, func(n drawn) bool { return n.name == k.name })
		})
	}
	table.Flush()
	for _, t := range trials {
		if t.verdict == unresolved {
			fmt.Fprint(&out, "\n", t)
		}
	}
	return out.String()
}
