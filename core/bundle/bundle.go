// Package bundle saves a [snapshot.Snapshot] as a file that is safe to attach to
// a bug report, and reads one back.
//
// Writing leaves out whatever a diagnosis can do without. Reading takes the file
// for a stranger's: what it returns can be diagnosed and replayed.
package bundle

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/google/renameio/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

// formatVersion is the format that this release writes. It reads every earlier
// one. Adding a field does not change it, so unknown fields are ignored.
const formatVersion = 1

// maxSize is the size, in bytes, of the largest bundle that is written or read.
const maxSize = 32 << 20

const kind = "TenterhookBundle"

var (
	errNotBundle = errors.New("not a bundle; 'tenterhook capture --out FILE' makes one")
	errTooLarge  = fmt.Errorf("the bundle is larger than the limit of %d MiB; capture less, with --hook", maxSize>>20)
)

// header is the part of the file that no format may change.
type header struct {
	Kind          string `json:"kind"`
	FormatVersion int    `json:"formatVersion"`
}

// Bundle is the file.
type Bundle struct {
	header
	// Statement is for the person who sends the file. Nothing reads it back.
	Statement
	Snapshot *snapshot.Snapshot `json:"snapshot"`
}

// New makes a bundle of a Snapshot, which it leaves as it is.
func New(snap *snapshot.Snapshot) (*Bundle, error) {
	// A file that its recipient would refuse is better not sent.
	kept, err := Copy(snap)
	if err != nil {
		return nil, fmt.Errorf("cannot make a bundle: %w", err)
	}
	redact(kept)
	prune(kept)
	return &Bundle{header: header{kind, formatVersion}, Statement: statementOf(kept), Snapshot: kept}, nil
}

// Copy returns a Snapshot as [Read] would, or the reason why Read would refuse it.
func Copy(snap *snapshot.Snapshot) (*snapshot.Snapshot, error) {
	var copied snapshot.Snapshot
	data, err := json.Marshal(snap)
	if err == nil {
		err = json.Unmarshal(data, &copied)
	}
	if err != nil {
		return nil, fmt.Errorf("encode the snapshot: %w", err)
	}
	if err := validate(&copied); err != nil {
		return nil, err
	}
	return &copied, nil
}

// Encode returns the file's contents.
func (b *Bundle) Encode() ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(b); err != nil {
		return nil, fmt.Errorf("encode the bundle: %w", err)
	}
	if out.Len() > maxSize {
		return nil, errTooLarge
	}
	return out.Bytes(), nil
}

// WriteFile writes the whole file or nothing, readable by its owner alone.
func (b *Bundle) WriteFile(path string) error {
	data, err := b.Encode()
	if err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer file.Cleanup() //nolint:errcheck // After a failure there is nothing more to try.
	if _, err = file.Write(data); err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

var signature = regexp.MustCompile(`(?s)^\s*\{.*"kind"\s*:\s*"` + kind + `"`)

// SniffSize is how much of a file [Is] looks at.
const SniffSize = 16 << 10

// Is reports whether a file that starts with these bytes claims to be a bundle,
// whole or not.
func Is(start []byte) bool { return signature.Match(asText(start[:min(len(start), SniffSize)])) }

// asText undoes what editors and shells do to a file when they save it.
func asText(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // Neither decoder fails.
	return text
}

// Open is [Read] for a file.
func Open(path string) (*snapshot.Snapshot, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	snap, err := Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return snap, nil
}

// Read returns the Snapshot in a bundle, or says why the bundle is refused.
func Read(r io.Reader) (*snapshot.Snapshot, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	switch {
	case err != nil:
		return nil, err
	case !Is(data):
		return nil, errNotBundle
	case len(data) > maxSize:
		return nil, errTooLarge
	}
	data = asText(data)

	// A later format may give any other field another shape.
	var head header
	switch err := json.Unmarshal(data, &head); {
	case err != nil:
		return nil, damaged(data, err)
	case head.Kind != kind:
		return nil, errNotBundle
	case head.FormatVersion > formatVersion:
		return nil, fmt.Errorf("the bundle is in format %d, and this release reads up to format %d; upgrade tenterhook", head.FormatVersion, formatVersion)
	case head.FormatVersion < 1:
		return nil, damaged(data, errors.New("it has no formatVersion"))
	}
	if err := checkBulk(data); err != nil {
		return nil, err
	}
	var body struct {
		Snapshot *snapshot.Snapshot `json:"snapshot"`
	}
	if err = json.Unmarshal(data, &body); err == nil {
		err = validate(body.Snapshot)
	}
	if err != nil {
		return nil, damaged(data, err)
	}
	return body.Snapshot, nil
}

// maxValues is more than a bundle of maxSize has, a line to each. Without it, a
// file of empty objects would take gigabytes to decode.
const maxValues = 1 << 20

func checkBulk(data []byte) error {
	if bytes.Count(data, []byte(",")) > maxValues {
		return fmt.Errorf("the bundle has more than the limit of %d values; capture less, with --hook", maxValues)
	}
	return nil
}

func damaged(data []byte, err error) error {
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(offset, int64(len(data)))], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		if syntax.Offset >= int64(len(data)) {
			return fmt.Errorf("the bundle is truncated: it ends at line %d; ask for the whole file", line(syntax.Offset))
		}
		err = fmt.Errorf("line %d: %w", line(syntax.Offset), err)
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s cannot be a JSON %s", wrong.Field, wrong.Value)
	}
	return fmt.Errorf("the bundle is damaged: %w; ask for a new capture", err)
}
