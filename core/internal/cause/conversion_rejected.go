package cause

import (
	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var conversionRejected = &Cause{
	ID: "conversion-rejected", Family: StoredVersions,
	Title:       "The converter refuses stored objects",
	Explanation: "The webhook is reached and answers, but its release no longer knows a stored version, or an object holds a value that it cannot convert.",
	Tell:        "The error after \"conversion webhook for ... failed:\" is in the program's own words, with no URL.",
	Repair:      "Run a release of the converter that knows every stored version, or correct the objects in their stored version.",
	Symptoms:    Weights{symptom.ConversionFailed: 9},
	check: func(in *input) *Finding {
		hooks := lists.Filter(in.FailingWith(symptom.ConversionFailed), func(h *snapshot.Hook) bool { return h.CRD != nil })
		if len(hooks) == 0 {
			return nil
		}
		crd, request := hooks[0].CRD, hooks[0].Probes.Call.Request
		return found("%s is reached, and refuses to convert stored %s objects.", in.Subject(), crd.Kind).
			because("objects may be stored in %s", prose.List(crd.StoredVersions)).
			breaking(hooks).
			repairedBy(remedy.ByHand("read its reason with kubectl get %s.%s.%s -A; then run a release that converts these objects, or correct them in their stored version",
				crd.Plural, request.Version, crd.Group))
	},
}
