package symptom

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Summary is what a text holds.
type Summary struct {
	// Groups are in the order of their first appearance.
	Groups []Group
	// Clues come from anywhere in the text, outside its errors.
	Clues []Clue
	// Omitted counts the errors left out because their symptom already had
	// [MaxGroups] groups.
	Omitted int
}

const (
	// chunk is how much text is read before it is searched.
	chunk = 128 << 10
	// overlap is held back from each search, so that a message that starts
	// in one chunk is read whole.
	overlap = 2 * maxMessage
)

// Scan finds the errors in whatever a person might paste, of any size: command
// output, logs, events or a whole discussion. The text may be wrapped, coloured
// or escaped. Its memory does not grow with the input.
func Scan(text io.Reader) (*Summary, error) {
	chunks := bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
	chunks.Buffer(make([]byte, 2*chunk), 2*chunk)
	chunks.Split(splitChunk)

	var (
		window []byte
		r      reader
		groups grouper
	)
	search := func(limit int) {
		r.text, r.said = string(window), nil
		for m, ok := r.next(limit); ok; m, ok = r.next(limit) {
			groups.add(&m)
		}
	}
	for chunks.Scan() {
		if window = clean(window, chunks.Bytes()); len(window) < chunk {
			continue
		}
		search(len(window) - overlap)
		done := r.pos - lookBehind
		window, r.pos = window[:copy(window, window[done:])], lookBehind
	}
	if err := chunks.Err(); err != nil {
		return nil, fmt.Errorf("read the text: %w", err)
	}
	search(len(window))
	return &Summary{Groups: groups.finish(), Clues: r.hints, Omitted: groups.omitted}, nil
}

// splitChunk cuts after white space, which is inside no escape sequence.
func splitChunk(data []byte, atEOF bool) (advance int, token []byte, err error) {
	if len(data) == 0 || len(data) < chunk && !atEOF {
		return 0, nil, nil
	}
	advance = len(data)
	if i := bytes.LastIndexAny(data, " \n"); i >= 0 && !atEOF {
		advance = i + 1
	}
	return advance, data[:advance], nil
}
