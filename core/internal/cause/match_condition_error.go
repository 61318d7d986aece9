package cause

import (
	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var matchConditionError = &Cause{
	ID: "match-condition-error", Family: Protocol,
	Title:       "A match condition fails to evaluate",
	Explanation: "The expression reads a field that some objects lack, such as their annotations. The API server then refuses the request, or skips a hook that fails open, without calling the backend.",
	Tell:        "The error quotes the expression and names no webhook. kubectl get on the configuration shows it under matchConditions.",
	Repair:      "Test for the field first, with has() or in, or read it as an optional.",
	Symptoms:    Weights{symptom.ConditionFailed: 9},
	check: func(in *input) *Finding {
		hooks := in.FailingWith(symptom.ConditionFailed)
		if len(hooks) == 0 {
			return nil
		}
		return found("A match condition of %s fails on a valid object, so the API server refuses it.", prose.HookNames(hooks)).breaking(hooks).
			repairedBy(remedy.ByHand("in %s, have the expression test for each field before it reads it, as in has(object.metadata.annotations)", prose.Registrations(hooks)))
	},
}
