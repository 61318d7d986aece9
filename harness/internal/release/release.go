// Package release reads the ways in which people name a Kubernetes version.
package release

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// ErrUnavailable means that a version cannot be had, so that no cluster of it will
// start.
var ErrUnavailable = errors.New("no source has Kubernetes")

// Query asks for one release, for any release of a minor version, or, as the
// zero value, for the latest.
type Query struct {
	// Minor is as in "1.33".
	Minor string
	// Exact is as in "1.33.4" or "1.38.0-rc.0".
	Exact string
}

const number = `(?:0|[1-9]\d{0,3})`

var pattern = regexp.MustCompile(`^v?((` + number + `\.` + number + `)(\.` + number + `(?:-(?:alpha|beta|rc)\.` + number + `)?)?)$`)

// Parse reads "latest", "1.33" or "v1.33.4".
func Parse(text string) (Query, error) {
	trimmed := strings.ToLower(strings.TrimSpace(text))
	if trimmed == "latest" {
		return Query{}, nil
	}
	match := pattern.FindStringSubmatch(trimmed)
	switch {
	case match == nil:
		return Query{}, fmt.Errorf("%q is not a Kubernetes version; write it as 1.33, 1.33.4 or latest", text)
	case match[3] == "":
		return Query{Minor: match[2]}, nil
	}
	return Query{Minor: match[2], Exact: match[1]}, nil
}

// String is what [Parse] would read.
func (q Query) String() string { return cmp.Or(q.Exact, q.Minor, "latest") }

// Allows reports whether a version that is already chosen, such as that of a
// running cluster, is what was asked for. Any is as good as the latest.
func (q Query) Allows(held string) bool {
	return (q.Exact == "" || q.Exact == held) && (q.Minor == "" || strings.HasPrefix(held, q.Minor+"."))
}

// Newest returns the newest of the candidates that answers the query, with no
// leading "v", or "" if none does. A pre-release answers only to its own name.
func (q Query) Newest(candidates []string) string {
	newest := ""
	for _, text := range candidates {
		candidate, err := Parse(text)
		if err != nil || candidate.Exact == "" || !q.Allows(candidate.Exact) || q != candidate && strings.Contains(candidate.Exact, "-") {
			continue
		}
		if newest == "" || version.MustParseSemantic(candidate.Exact).GreaterThan(version.MustParseSemantic(newest)) {
			newest = candidate.Exact
		}
	}
	return newest
}
