package symptom

import "strings"

// A cursor reads what stands around a phrase, in cleaned text.
type cursor struct {
	text string
	// start is where the phrase starts, and pos is the next byte to read.
	start, pos int
	// inCall is set after an opener, and sawURL once the call's URL was read.
	inCall, sawURL bool
}

const (
	// maxName is the longest DNS name with a version and a port.
	maxName = 320
	// lookBehind bounds what is read of a line before a phrase.
	lookBehind = 400
)

// take moves past literal, if that comes next. Like a phrase it is matched
// without regard to case and filler.
func (c *cursor) take(literal string) bool {
	pos := c.pos
	for i := range len(literal) {
		if filler(literal[i]) {
			continue
		}
		for pos < len(c.text) && filler(c.text[pos]) {
			pos++
		}
		if pos == len(c.text) || lower(c.text[pos]) != lower(literal[i]) {
			return false
		}
		pos++
	}
	c.pos = pos
	return true
}

func (c *cursor) peek() byte {
	if c.pos < len(c.text) {
		return c.text[c.pos]
	}
	return 0
}

func nameByte(c byte) bool {
	return 'a' <= lower(c) && lower(c) <= 'z' || digit(c) || c == '-' || c == '.' || c == '_' || c == '*'
}

func digit(c byte) bool { return '0' <= c && c <= '9' }

// name reads the next name, quoted or not, which may also hold the bytes in
// extra. A line break is inside the name when what follows it leads straight
// to one of the bytes in closers.
func (c *cursor) name(extra, closers string) string {
	for filler(c.peek()) {
		c.pos++
	}
	start := c.pos
	limit := min(len(c.text), start+maxName)
	for i := start; ; i++ {
		for i < limit && (nameByte(c.text[i]) || strings.IndexByte(extra, c.text[i]) >= 0) {
			i++
		}
		if c.pos == start || i < limit && strings.IndexByte(closers, c.text[i]) >= 0 {
			c.pos = i
		}
		if i >= limit || c.text[i] != '\n' || startsEntry(c.text[i+1:]) {
			return strings.ReplaceAll(c.text[start:c.pos], "\n", "")
		}
	}
}

// quoted reads a name that Kubernetes prints in quotes.
func (c *cursor) quoted() string { return c.name("", `"'`) }

// line returns the phrase's line up to the phrase.
func (c *cursor) line() string {
	before := c.before()
	return before[strings.LastIndexByte(before, '\n')+1:]
}

// entry returns the phrase's log entry up to the phrase, which is more than
// its line where it was wrapped.
func (c *cursor) entry() string {
	before := c.before()
	for end := len(before); ; {
		end = strings.LastIndexByte(before[:end], '\n')
		if end < 0 || startsEntry(c.text[c.start-len(before)+end+1:]) {
			return before[end+1:]
		}
	}
}

func (c *cursor) before() string { return c.text[max(0, c.start-lookBehind):c.start] }

// lineEnd returns where the current line ends, or the JSON or logfmt string
// that holds the message, or the next message of a list.
func (c *cursor) lineEnd() int {
	const longestTail = 300
	tail := c.text[c.pos:min(len(c.text), c.pos+longestTail)]
	for i := range len(tail) {
		if tail[i] == '\n' || tail[i] == '"' && closesValue(tail[i+1:]) {
			if strings.Count(c.text[c.start:c.pos+i], `"`)%2 == 1 && tail[i] == '"' {
				i++
			}
			return c.pos + i
		}
	}
	return c.pos + len(tail)
}

func closesValue(rest string) bool {
	if strings.HasPrefix(rest, "}") || strings.HasPrefix(rest, `,"`) || strings.HasPrefix(rest, `, "`) {
		return true
	}
	key := 1
	for key < len(rest) && nameByte(rest[key]) {
		key++
	}
	return key < len(rest) && rest[0] == ' ' && rest[key] == '='
}

// entryStarts are the shapes of a line that is no continuation of the last.
// In them 9 stands for any digit.
var entryStarts = []string{
	"\n", "{", "$ ", "# ", "* ", "- ", "```", "[", "Error", "ERROR", "error:", "Warning", "WARN", "INFO", "Normal ",
	"I9999 ", "W9999 ", "E9999 ", "F9999 ", "9999-99-99 ", "9999/99/99", "99:99:99 ", "time=", "ts=", "level=",
}

func startsEntry(line string) bool {
	for _, shape := range entryStarts {
		if hasShape(line, shape) {
			return true
		}
	}
	// A certificate's dates have no fraction, and may start a wrapped line.
	return line == "" || hasShape(line, "9999-99-99T99:99:99.")
}

func hasShape(text, shape string) bool {
	if len(text) < len(shape) {
		return false
	}
	for i := range len(shape) {
		if text[i] != shape[i] && (shape[i] != '9' || !digit(text[i])) {
			return false
		}
	}
	return true
}

func containsAny(text string, words ...string) bool {
	for _, word := range words {
		if strings.Contains(text, word) {
			return true
		}
	}
	return false
}
