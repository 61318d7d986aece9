package bundle

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/report"
)

// The files in testdata/format-1 are captures of the scenarios that they are named
// after. Users have such files, so never change or regenerate them.
var format1 = map[string]diagnose.ID{
	"apiservice-stale-cabundle": diagnose.CABundleStale,
	"blocks-own-pods":           diagnose.SelfDeadlock,
	"missing-cert-secret":       diagnose.CertSecretMissing,
	"stranded-version":          diagnose.StoredVersionStranded,
	"swapped-image-on-upgrade":  diagnose.SwappedImage,
}

const swapped = "swapped-image-on-upgrade"

func sample(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "format-1", name+".bundle"))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func read(t testing.TB, data []byte) *snapshot.Snapshot {
	t.Helper()
	snap, err := Read(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	return snap
}

func encode(t testing.TB, snap *snapshot.Snapshot) []byte {
	t.Helper()
	b, err := New(snap)
	if err != nil {
		t.Fatal(err)
	}
	data, err := b.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestFormat1StillOpens(t *testing.T) {
	for name, cause := range format1 {
		t.Run(name, func(t *testing.T) {
			data := sample(t, name)
			if findings := diagnose.Run(read(t, data), plan.Answers{}).Findings; len(findings) != 1 || findings[0].Cause != cause {
				t.Errorf("got %+v, want %s", findings, cause)
			}
			// Read ignores what it does not know, so a renamed field would go unseen.
			strict := json.NewDecoder(bytes.NewReader(data))
			strict.DisallowUnknownFields()
			if err := strict.Decode(new(Bundle)); err != nil {
				t.Errorf("a field of format 1 is no longer read: %v", err)
			}
		})
	}
}

func TestResavedFilesOpen(t *testing.T) {
	data := sample(t, swapped)
	want := findingsOf(read(t, data))
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(data)
	var generic map[string]any
	if err := json.Unmarshal(data, &generic); err != nil {
		t.Fatal(err)
	}
	generic["addedByALaterRelease"] = true
	sorted, _ := json.Marshal(generic)
	for name, saved := range map[string][]byte{
		"CRLF":                 bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n")),
		"BOM":                  append([]byte("\xef\xbb\xbf"), data...),
		"UTF-16":               utf16,
		"one line, and sorted": sorted,
	} {
		t.Run(name, func(t *testing.T) {
			if got := findingsOf(read(t, saved)); !bytes.Equal(got, want) {
				t.Errorf("got %s\nwant %s", got, want)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	whole := string(sample(t, swapped))
	edit := func(from, to string) string {
		if !strings.Contains(whole, from) {
			t.Fatalf("the sample has no %s", from)
		}
		return strings.Replace(whole, from, to, 1)
	}
	const head = `{"kind":"TenterhookBundle","formatVersion":1`
	for name, c := range map[string]struct{ file, want string }{
		"empty":          {"", "not a bundle"},
		"a manifest":     {`{"kind":"Service","apiVersion":"v1"}`, "not a bundle"},
		"nested kind":    {`{"items":[{"kind":"TenterhookBundle"}]}`, "not a bundle"},
		"truncated":      {whole[:len(whole)/2], "truncated"},
		"last byte gone": {strings.TrimSuffix(whole, "}\n"), "truncated"},
		"two in one":     {whole + whole, "damaged: line"},
		"newer":          {`{"kind":"TenterhookBundle","formatVersion":2,"snapshot":[]}`, "format 2, and this release reads up to format 1; upgrade"},
		"no version":     {edit(`"formatVersion": 1`, `"formatVersion": 0`), "no formatVersion"},
		"no snapshot":    {head + "}", "no snapshot"},
		"too many":       {head + `,"snapshot":{"hooks":[` + strings.Repeat("{},", maxValues) + "{}]}}", "limit of 1048576 values"},
		"wrong type":     {edit(`"timeoutSeconds": 10`, `"timeoutSeconds": "10"`), "timeoutSeconds cannot be a JSON string"},
		"null hook":      {edit(`"hooks": [`, `"hooks": [null,`), "hooks[0] is null"},
		"null pod":       {edit(`"pods": [`, `"pods": [null,`), "pods[0] is null"},
		"null namespace": {edit(`"namespaces": {`, `"namespaces": {"a":null,`), "namespaces[a] is null"},
		"no containers":  {edit(`"containers": [`, `"containers": [], "was": [`), "workloads[0].template has no container"},
		"mixed kinds":    {edit(`"admission": {`, `"api": {}, "admission": {`), "hooks[0] must have the one of"},
		"bad PEM":        {edit("BEGIN CERTIFICATE", "BEGIN"), "certificate of \"CN=webhook-ca\" is damaged"},
		"a command":      {edit(`"object": "`, `"object": "$(reboot)`), "hooks[0].object is not a valid name"},
		"bad namespace": {
			regexp.MustCompile(`("name": "|"namespace": "|  ")knative-serving-upgrade("[,:])`).ReplaceAllString(whole, "${1}a; b$2"),
			"namespaces[a; b].name is not a valid name",
		},
		"bad version": {
			strings.ReplaceAll(string(sample(t, "stranded-version")), `"version": "v`, `"version": "a; v`),
			"request.version is not a valid name",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := Read(strings.NewReader(c.file)); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

type spaces struct{}

func (spaces) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte(" "), len(p))), nil }

func TestEndlessInputIsRefused(t *testing.T) {
	if _, err := Read(io.MultiReader(bytes.NewReader(sample(t, swapped)), spaces{})); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestWriteFileReplacesPrivately(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a.bundle")
	b, err := New(read(t, sample(t, swapped)))
	if err := errors.Join(err, os.WriteFile(path, []byte("earlier"), 0o644)); err != nil {
		t.Fatal(err)
	}
	if err := b.WriteFile(path); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v; want mode 0600", info, err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("left %v behind", entries)
	}
	if _, err := Open(path); err != nil {
		t.Error(err)
	}
	if want := []string{"swapped-image in knative-serving-upgrade/webhook"}; !slices.Equal(b.Found, want) {
		t.Errorf("found %v, want %v", b.Found, want)
	}
}

// FuzzRead checks that whatever is accepted can be diagnosed, shown and saved again.
func FuzzRead(f *testing.F) {
	for name := range format1 {
		f.Add(sample(f, name))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		snap, err := Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		report.Text{}.Result(diagnose.Run(snap, plan.Answers{}))
		read(t, encode(t, snap))
	})
}
