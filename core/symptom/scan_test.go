package symptom

import (
	"errors"
	"fmt"
	"html"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

func scan(t testing.TB, text string) *Summary {
	t.Helper()
	summary, err := Scan(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return summary
}

// tally renders groups as "symptom backend count", to compare at a glance.
func tally(s *Summary) string {
	var out []string
	for _, g := range s.Groups {
		out = append(out, oneLine(fmt.Sprint(g.Symptom, " ", g.Backend(), " ", g.Count)))
	}
	return strings.Join(out, "; ")
}

// wrap breaks text at spaces, as formatters do.
func wrap(text string, width int, lineBreak string) string {
	var out strings.Builder
	column := 0
	for i, word := range strings.Fields(text) {
		if i > 0 && column+len(word) >= width {
			out.WriteString(lineBreak)
			column = 0
		} else if i > 0 {
			out.WriteByte(' ')
		}
		out.WriteString(word)
		column += len(word) + 1
	}
	return out.String()
}

// cut breaks text anywhere, as terminals do.
func cut(text string, width int) string {
	var out strings.Builder
	for line := range slices.Chunk([]byte(text), width) {
		out.WriteString(string(line) + "\r\n")
	}
	return out.String()
}

func logJSON(text string) string {
	return `{"level":"error","msg":` + strconv.Quote(text) + `,"try":2}`
}

var forms = map[string]func(string) string{
	"kubectl": func(s string) string { return `Error from server: error when creating "a.yaml": ` + s + "\n" },
	"helm":    func(s string) string { return "Error: 1 error occurred:\n\t* " + s + "\n\n" },
	"terraform": func(s string) string {
		return "╷\n│ Error: " + wrap(s, 60, "\n│ ") + "\n│ \n│   with helm_release.x,\n╵\n"
	},
	"terraform in CI": func(s string) string {
		return "Error: " + wrap(s, 60, "\n2025-03-04T05:06:07.1234567Z \x1b[31m│\x1b[0m \x1b[0m")
	},
	"klog": func(s string) string {
		return `E0304 05:06:07.000001  1 sync.go:9] "Sync failed" err=` + strconv.Quote(s) + ` key="a"`
	},
	"json":           logJSON,
	"json in json":   func(s string) string { return logJSON(logJSON(logJSON(s)) + "\n") },
	"unicode quotes": func(s string) string { return strings.ReplaceAll(s, `"`, `\u0022`) },
	"wrapped json":   func(s string) string { return logJSON(wrap(s, 50, "\r\n\t")) },
	"yaml":           func(s string) string { return "  message: '" + wrap(s, 70, "\n    ") + "'\n  reason: Failed\n" },
	"folded yaml":    func(s string) string { return "message: " + wrap(strconv.Quote(s), 70, "\\\n  \\ ") },
	"csv":            func(s string) string { return `7,"` + strings.ReplaceAll(s, `"`, `""`) + `",error` },
	"colour": func(s string) string {
		return "\x1b[1;31m" + strings.ReplaceAll(s, "webhook", "\x1b[01mwebhook\x1b[m\x1b[K")
	},
	"escaped colour": func(s string) string { return logJSON(strings.ReplaceAll(s, "webhook", "\x1b[1mwebhook\x1b[0m")) },
	"quoted reply":   func(s string) string { return "> > " + wrap(s, 40, "\r\n> > ") },
	"html":           html.EscapeString,
	"word processor": strings.NewReplacer(` "`, "\u00a0“", `"`, "”", "'", "’").Replace,
	"utf-16": func(s string) string {
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("│ " + wrap(s, 60, "\r\n│ "))
		return wide
	},
}

func checkForm(t *testing.T, text string, want Match) {
	t.Helper()
	if got := scan(t, text).Groups; len(got) != 1 || got[0].Count != 1 || !same(got[0].Match, want) {
		t.Errorf("%s\n got %+v\nwant %+v", text, got, want)
	}
}

func TestScanReadsEveryForm(t *testing.T) {
	for name, form := range forms {
		t.Run(name, func(t *testing.T) {
			for _, s := range calls {
				checkForm(t, form(s.text), s.want)
			}
		})
	}
}

func TestScanReadsLinesCutAnywhere(t *testing.T) {
	for width := 60; width <= 200; width++ {
		for _, s := range calls {
			checkForm(t, cut(s.text, width), s.want)
		}
	}
}

func TestScanSeparatesAndFolds(t *testing.T) {
	other := strings.NewReplacer("check.", "size.", "gate", "till")
	for name, c := range map[string]struct{ text, want string }{
		"repeats":           {strings.Repeat(posting+"EOF\n", 3), "connection-closed shop/gate 3"},
		"one line":          {"[" + posting + "EOF, " + other.Replace(posting) + "EOF]", "connection-closed shop/gate 1; connection-closed shop/till 1"},
		"cut short":         {posting + "\n" + other.Replace(posting) + "EOF", "call-failed shop/gate 1; connection-closed shop/till 1"},
		"cut short kind":    {convertURL + "\n" + other.Replace(posting) + "EOF", "call-failed shop/gate 1; connection-closed shop/till 1"},
		"cut short twice":   {convertURL + "\n" + convertURL, "call-failed shop/gate 2"},
		"next entry":        {posting + "odd\nMar 04 05:06:07 db: connection refused", "call-failed shop/gate 1"},
		"denials":           {denying + "no\n" + denying + "never", "denied 2"},
		"denial beside":     {denying + "no\nError from server: " + posting + "EOF", "denied 1; connection-closed shop/gate 1"},
		"records on a line": {logJSON(denying+"no") + "," + logJSON(posting+"EOF"), "denied 1; connection-closed shop/gate 1"},
		"title":             {calling + "\n\n" + posting + "EOF", "connection-closed shop/gate 1"},
		"quoted in part":    {"x509: certificate signed by unknown authority\n\n" + verifying + "x509: certificate signed by unknown authority", "unknown-authority shop/gate 2"},
		"ambiguous part":    {"No agent available\n\n" + posting + "No agent available\n" + other.Replace(posting) + "No agent available", "no-route 1; no-route shop/gate 1; no-route shop/till 1"},
		"bare repeats":      {strings.Repeat("x509: certificate signed by unknown authority\n", 3), "unknown-authority 3"},
		"nothing":           {"all is well\n", ""},
	} {
		if got := tally(scan(t, c.text)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestScanListsTheHooksOfABackend(t *testing.T) {
	got := scan(t, posting+"EOF\n"+convertURL+"EOF\n"+strings.Replace(convertURL, "/v1", "/v2", 1)+"EOF").Groups
	if want := []string{"check.shop.example", "Cart.shop.example"}; len(got) != 1 || !slices.Equal(got[0].Hooks, want) {
		t.Errorf("got %+v, want hooks %v", got, want)
	}
}

func TestScanGathersClues(t *testing.T) {
	for text, want := range map[string][]Clue{
		"helm uninstall shop\ngate-1 0/1 CrashLoopBackOff":                         {Uninstalled, PodsFailing},
		"helm upgrade shop .":                                                      {Upgraded},
		"helm upgrade --install shop .":                                            nil,
		"failed, and has been uninstalled due to atomic":                           nil,
		"mutatingwebhookconfiguration.admissionregistration.k8s.io/gate created":   {FreshInstall},
		"mutatingwebhookconfiguration.admissionregistration.k8s.io/gate unchanged": nil,
	} {
		if got := scan(t, text).Clues; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

// Messages of varying length fall across every part of a window's edge.
func TestScanCountsAcrossChunks(t *testing.T) {
	const count = 12000
	for name, separator := range map[string]string{"lines": "\n", "one enormous line": ","} {
		var text strings.Builder
		for i := range count {
			text.WriteString(logJSON(denying+posting+"EOF") + strings.Repeat("x", i%97) + separator)
		}
		summary, err := Scan(iotest.HalfReader(strings.NewReader(text.String())))
		if err != nil {
			t.Fatal(err)
		}
		if got, want := tally(summary), fmt.Sprint("connection-closed shop/gate ", count); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestScanBoundsGroupsAndStillSeesANewSymptom(t *testing.T) {
	var text strings.Builder
	for i := range MaxGroups + 7 {
		text.WriteString(strings.Replace(posting, "gate", fmt.Sprint("gate", i), 1) + "EOF\n")
	}
	got := scan(t, text.String()+posting+"No agent available")
	if len(got.Groups) != MaxGroups+1 || got.Omitted != 7 || got.Groups[MaxGroups].Symptom != NoRoute {
		t.Errorf("got %d groups and %d omitted", len(got.Groups), got.Omitted)
	}
}

func TestScanReportsAFailedRead(t *testing.T) {
	broken := errors.New("broken")
	if _, err := Scan(io.MultiReader(strings.NewReader(posting), iotest.ErrReader(broken))); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

func FuzzScan(f *testing.F) {
	for _, form := range forms {
		f.Add(form(denying + convertURL + "EOF"))
	}
	for _, s := range others {
		f.Add(s.text + "\n" + calls[0].text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, g := range scan(t, text).Groups {
			if g.Count < 1 || g.Symptom == "" || g.Text == "" || strings.ContainsAny(g.Text, "\n\r\x1b") {
				t.Errorf("got %+v", g)
			}
		}
	})
}

func BenchmarkScan(b *testing.B) {
	for _, c := range []struct{ name, line string }{
		{"quiet", logJSON(`Reconciled service "blog-#" and its secret in 4ms`) + "\n"},
		{"repeats", logJSON(calls[0].text) + "\n"},
		{"distinct", strings.ReplaceAll(calls[0].text, "gate", "gate#") + "\n"},
		{"one-line", logJSON(posting + "EOF")},
		{"short", "x509: certificate signed by unknown authority\n"},
		{"denials", denying + "#\n"},
		{"events", "FailedCreate replicaset/blog-# Error creating: " + posting + "EOF\n"},
	} {
		b.Run(c.name, func(b *testing.B) {
			var text strings.Builder
			for i := 0; text.Len() < 10<<20; i++ {
				text.WriteString(strings.ReplaceAll(c.line, "#", strconv.Itoa(i)))
			}
			b.SetBytes(int64(text.Len()))
			for b.Loop() {
				scan(b, text.String())
			}
		})
	}
}
