package manifest_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tenterhook/tenterhook/core/manifest"
)

func TestNamesAndOrderChangeNoVerdict(t *testing.T) {
	all := releases(t)
	for _, answer := range answers() {
		all = append(all, answer.release)
	}
	sorted := func(verdict string) []string { return slices.Sorted(slices.Values(strings.Fields(verdict))) }
	rapid.Check(t, func(t *rapid.T) {
		// The letters spell no word that hints at a purpose.
		names := map[string]string{}
		for i, name := range []string{"till", "clerk", "gate", "desk", "mint", "own", "stats", "fence"} {
			names[name] = fmt.Sprint(rapid.StringMatching(`[bjz]{2}`).Draw(t, name), i)
		}
		for _, release := range rapid.SliceOfN(rapid.SampledFrom(all), 8, 8).Draw(t, "releases") {
			text := regexp.MustCompile(`\b[a-z]+\b`).ReplaceAllStringFunc(release.text, func(word string) string {
				// A Service's name is in its signed certificate.
				if names[word] == "" || word == "gate" && strings.Contains(release.text, "BEGIN CERTIFICATE") {
					return word
				}
				return names[word]
			})
			documents := rapid.Permutation(strings.Split(text, "---\n")).Draw(t, "order")
			result, err := diagnoseText(t.Context(), strings.Join(documents, "\n---\n"), manifest.Options{Namespace: "shop"})
			if err != nil || !slices.Equal(sorted(verdict(result)), sorted(release.want)) {
				t.Fatalf("%s: got %+v, %v; want %q", release.name, result, err, release.want)
			}
		}
	})
}
