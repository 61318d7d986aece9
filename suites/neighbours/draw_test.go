package neighbours

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/scenarios"
)

// part is a set of things, beside the registrations, that a cure may have to change.
type part uint8

const (
	secretPart part = 1 << iota
	servicePart
	// podsPart is which pods run, and templatePart what they run.
	podsPart
	templatePart
	replicasPart

	everyPart = secretPart | servicePart | podsPart | templatePart | replicasPart
)

// needs says what the cure of a scenario that stands alone has to change.
func needs(scenario scenarios.Scenario) part {
	switch scenario.Cause {
	case diagnose.CABundleStale:
		// Here the CA that signed the certificate is lost.
		if scenario.Name == scenarios.WrongCAInSecret.Name {
			return secretPart | podsPart | templatePart
		}
		return 0
	case diagnose.CABundleMissing, diagnose.CABundleInvalid, diagnose.WrongPath, diagnose.WrongServiceRef:
		return 0
	case diagnose.SelectorMatchesNothing, diagnose.SelectorMatchesForeignPods, diagnose.TargetPortMismatch, diagnose.ServicePortMismatch:
		return servicePart
	case diagnose.CertNotReloaded, diagnose.ReplicasDisagree, diagnose.SelfDeadlock, diagnose.SwappedImage:
		return podsPart | templatePart
	case diagnose.BackendDown:
		return replicasPart
	case diagnose.KubeletPortClash, diagnose.OrphanedRegistration, diagnose.NotListening:
		return servicePart | podsPart | templatePart
	default:
		return secretPart | podsPart | templatePart
	}
}

func onNodeAddress(scenario scenarios.Scenario) bool {
	return slices.Contains(scenario.Needs, scenarios.HostNetwork) || slices.Contains(scenario.Needs, scenarios.SharedAddress)
}

// solitary scenarios get a cluster of their own.
func solitary(scenario scenarios.Scenario) bool {
	return scenario.Alone || len(scenario.APIServerFlags) > 0 || onNodeAddress(scenario)
}

// repairable returns the scenarios that fix can cure, by whether they share a cluster.
func repairable() (sharing, alone []scenarios.Scenario) {
	for _, scenario := range scenarios.All() {
		switch {
		case scenario.Cause == "" || scenario.Cure.ByHand != nil:
		case solitary(scenario):
			alone = append(alone, scenario)
		default:
			sharing = append(sharing, scenario)
		}
	}
	return sharing, alone
}

// combination is a scenario and its neighbours. Its number decides all of it.
type combination struct {
	number     int64
	scenario   scenarios.Scenario
	neighbours []drawn
}

type drawn struct {
	kind
	neighbour
}

// draw deals the scenarios in rounds, so that none is left to chance: each that
// shares a cluster, then one that does not.
func draw(number int64) combination {
	sharing, alone := repairable()
	round, place := number/int64(len(sharing)+1), number%int64(len(sharing)+1)
	c := combination{number: number, scenario: append(sharing, alone[round%int64(len(alone))])[place]}
	c.scenario.Fixture.Namespace = fmt.Sprint(cmp.Or(c.scenario.Fixture.Namespace, c.scenario.Name), "-", number)

	r := rand.New(rand.NewPCG(uint64(number), 0))
	// Nothing outlasts the deletion of its namespace.
	if c.scenario.Name == scenarios.NamespaceStuckTerminating.Name {
		return c
	}
	// A neighbour that has a stake in the cure is likelier to be harmed by it, so
	// those come up more often.
	concerned := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return k.shares&needs(c.scenario) == 0 })
	chosen := map[string]bool{installerKind.name: r.IntN(3) == 0}
	for range 1 + r.IntN(3) {
		chosen[pick(r, kinds...).name] = true
	}
	if len(concerned) > 0 && r.IntN(2) == 0 {
		chosen[pick(r, concerned...).name] = true
	}
	for _, k := range slices.Concat(kinds, []kind{installerKind}) {
		if !chosen[k.name] {
			continue
		}
		n := k.draw(r)
		if n.layout != nil {
			n.layout(&c.scenario.Fixture.Layout)
		}
		c.neighbours = append(c.neighbours, drawn{k, n})
	}
	return c
}

// mustBeCured reports whether no neighbour has a stake in what the cure changes.
func (c *combination) mustBeCured() bool {
	return !slices.ContainsFunc(c.neighbours, func(n drawn) bool { return n.shares&needs(c.scenario) != 0 })
}

func (c *combination) String() string {
	var names []string
	for _, n := range c.neighbours {
		if n.detail == "" {
			names = append(names, n.name)
		} else {
			names = append(names, n.name+" ("+n.detail+")")
		}
	}
	return fmt.Sprintf("%d: %s with %s", c.number, c.scenario.Name, cmp.Or(strings.Join(names, "; "), "no neighbour"))
}
