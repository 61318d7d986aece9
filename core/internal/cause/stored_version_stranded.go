package cause

import (
	"regexp"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var storedVersionStranded = &Cause{
	ID: "stored-version-stranded", Family: StoredVersions,
	Title:       "Objects are stored in a version that the CRD has dropped",
	Explanation: "A version was taken out of status.storedVersions and then out of the CRD, without rewriting the objects that were stored in it.",
	Tell:        "The version in the error is not among the CRD's spec.versions.",
	Repair:      "Put the version back, with served: false, rewrite every object, and only then drop it.",
	Symptoms:    Weights{symptom.UnknownVersion: 9, symptom.ConversionFailed: 3},
	check: func(in *input) *Finding {
		hooks := lists.Filter(in.FailingWith(symptom.UnknownVersion), func(h *snapshot.Hook) bool { return h.CRD != nil })
		if len(hooks) == 0 {
			return nil
		}
		hook, version := hooks[0], "in the error"
		if match := strandedVersion.FindStringSubmatch(hook.Probes.Call.Error); match != nil {
			version = match[1]
		}
		return found("Some %s objects are stored in version %s, which their CRD no longer has.", hook.CRD.Kind, version).
			because("%s has the versions %s", hook.Object, prose.List(lists.Map(hook.CRD.Versions, func(v snapshot.CRDVersion) string { return v.Name }))).
			breaking(hooks).
			repairedBy(remedy.ByHand("put version %s back into %s, with its schema; rewrite every object (kubectl get %s -A -o json | kubectl replace -f -); then drop it",
				version, hook.Object, hook.Object))
	},
}

var strandedVersion = regexp.MustCompile(`invalid group/version: \S+/([a-z0-9]+)`)
