package diagnose

import (
	"regexp"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

var strandedVersion = regexp.MustCompile(`invalid group/version: \S+/([a-z0-9]+)`)

var storedVersionStranded = &Cause{
	ID: StoredVersionStranded, Family: StoredVersions,
	Title:       "Objects are stored in a version that the CRD has dropped",
	Explanation: "A version was taken out of status.storedVersions and then out of the CRD, without rewriting the objects that were stored in it.",
	Tell:        "The version in the error is not among the CRD's spec.versions.",
	Repair:      "Put the version back, with served: false, rewrite every object, and only then drop it.",
	Symptoms:    Weights{symptom.UnknownVersion: 9, symptom.ConversionFailed: 3},
	check: func(q *inquiry) *Finding {
		hooks := snapshot.Filter(q.FailingWith(symptom.UnknownVersion), func(h *snapshot.Hook) bool { return h.CRD != nil })
		if len(hooks) == 0 {
			return nil
		}
		hook, version := hooks[0], "in the error"
		if match := strandedVersion.FindStringSubmatch(hook.Probes.Call.Error); match != nil {
			version = match[1]
		}
		return found("Some %s objects are stored in version %s, which their CRD no longer has.", hook.CRD.Kind, version).
			because("%s has the versions %s", hook.Object, prose.List(prose.Map(hook.CRD.Versions, func(v snapshot.CRDVersion) string { return v.Name }))).
			breaking(hooks).
			repairedBy(byHand("put version %s back into %s, with its schema; rewrite every object (kubectl get %s -A -o json | kubectl replace -f -); then drop it",
				version, hook.Object, hook.Object))
	},
}

var conversionRejected = &Cause{
	ID: ConversionRejected, Family: StoredVersions,
	Title:       "The converter refuses stored objects",
	Explanation: "The webhook is reached and answers, but its release no longer knows a stored version, or an object holds a value that it cannot convert.",
	Tell:        "The error after \"conversion webhook for ... failed:\" is in the program's own words, with no URL.",
	Repair:      "Run a release of the converter that knows every stored version, or correct the objects in their stored version.",
	Symptoms:    Weights{symptom.ConversionFailed: 9},
	check: func(q *inquiry) *Finding {
		hooks := snapshot.Filter(q.FailingWith(symptom.ConversionFailed), func(h *snapshot.Hook) bool { return h.CRD != nil })
		if len(hooks) == 0 {
			return nil
		}
		crd, request := hooks[0].CRD, hooks[0].Probes.Call.Request
		return found("%s is reached, and refuses to convert stored %s objects.", q.Subject(), crd.Kind).
			because("objects may be stored in %s", prose.List(crd.StoredVersions)).
			breaking(hooks).
			repairedBy(byHand("read its reason with kubectl get %s.%s.%s -A; then run a release that converts these objects, or correct them in their stored version",
				crd.Plural, request.Version, crd.Group))
	},
}
