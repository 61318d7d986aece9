package cause

import (
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// inputAt is the input that the hooks would give if they called another Service.
func (q *input) inputAt(ref snapshot.ServiceRef) *input {
	there := q.At(ref)
	there.Hooks = lists.Map(q.Hooks, func(h *snapshot.Hook) *snapshot.Hook {
		unprobed := *h
		unprobed.Probes = snapshot.HookProbes{}
		return &unprobed
	})
	if q.Hooks[0].URL != "" {
		there.Host = q.Host
	}
	return newInput(q.releaseIndex, there, plan.Answers{})
}

func (q *input) vacancy() string {
	if q.Service.Absent {
		return "there is no Service " + q.Ref.Name + " in namespace " + q.Ref.Namespace
	}
	return "no pod or workload matches its selector " + selectorText(q.Service.Selector)
}
