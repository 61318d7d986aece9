package cause

import (
	"fmt"
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var wrongPath = &Cause{
	ID: "wrong-path", Family: Protocol,
	Title:       "The backend does not serve the hook's path",
	Explanation: "The registration and the program come from different releases, or the path has a typing mistake.",
	Tell:        "TLS works, and a POST to the path through kubectl port-forward answers 404.",
	Repair:      "Sets the path given with --set path=PATH. A path is never guessed.",
	Symptoms:    Weights{symptom.PathNotFound: 9, symptom.BadResponse: 4},
	check:       checkPath,
}

func checkPath(in *input) *Finding {
	hooks := lists.Filter(in.Hooks, func(h *snapshot.Hook) bool {
		call := h.Probes.Call
		return h.API == nil && (backend.CallFailed(call) && call.Symptom == symptom.PathNotFound ||
			slices.Contains(in.ReviewedWith(snapshot.NoSuchPath), h) && (h.CRD != nil || !backend.CallPassed(call)))
	})
	if len(hooks) == 0 {
		return nil
	}
	paths := lists.Set(lists.Map(hooks, func(h *snapshot.Hook) string { return fmt.Sprintf("%q", h.Path) }))
	f := describeReviews(found("%s does not serve the path %s.", in.Subject(), prose.List(paths)), hooks)
	path := in.answers.Set[plan.SetPath]
	switch {
	case len(paths) > 1:
		return f.repairedBy(remedy.ByHand("correct each path in turn: tenterhook fix --hook %s --set path=PATH", hooks[0].Name))
	case path == "":
		return f.repairedBy(remedy.Ask(plan.SetPath, "PATH", "set the path of %s to the one that the program serves", prose.Registrations(hooks)))
	}
	return f.repairedBy(in.remedy.SetPath(hooks, path))
}
