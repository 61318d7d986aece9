package release_test

import (
	"testing"

	"github.com/tenterhook/tenterhook/harness/internal/release"
)

func TestNewest(t *testing.T) {
	candidates := []string{"k8s.io/kubernetes", "v1.33.4", "1.33.13", "1.3.9", "1.34.0", "v1.35.0-rc.1", "1.36"}
	for asked, want := range map[string]string{
		"latest":      "1.34.0",
		"Latest":      "1.34.0",
		"1.33":        "1.33.13",
		"v1.3":        "1.3.9",
		"v1.33.4":     "1.33.4",
		"1.33.5":      "",
		"1.35":        "",
		"1.35.0-rc.1": "1.35.0-rc.1",
		"1.36":        "",
	} {
		query, err := release.Parse(" " + asked + "\n")
		if got := query.Newest(candidates); err != nil || got != want {
			t.Errorf("%q gave %q, %v; want %q", asked, got, err, want)
		}
	}
}

func TestParseRefusesWhatIsNotAVersion(t *testing.T) {
	for _, text := range []string{"", "1", "1.", "1.33.x", "1.033", "1.33.4.1", "1.33-rc.1", "../1.33.4", "1.33.4/..", "1.99999999999999999999"} {
		if query, err := release.Parse(text); err == nil {
			t.Errorf("%q was read as %s", text, query)
		}
	}
}

func TestAllows(t *testing.T) {
	for asked, want := range map[string]bool{"latest": true, "1.33": true, "1.33.0-rc.1": true, "1.33.0": false, "1.3": false} {
		query, err := release.Parse(asked)
		if got := query.Allows("1.33.0-rc.1"); err != nil || got != want {
			t.Errorf("%q gave %t, %v; want %t", asked, got, err, want)
		}
	}
}
