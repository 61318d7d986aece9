package symptom

import "strings"

// A cursor reads what stands around a phrase, in cleaned text.
type cursor struct {
	text string
	// start is where the phrase starts, and pos is the next byte to read.
	start, pos int
	// inCall is set after an opener, and sawURL once the call's URL was read.
	inCall, sawURL bool
	// port is the one in that URL.
	port string
	// relayed is set where the words are a hook's own, not the API server's.
	relayed bool
}

const (
	// maxName is the longest DNS name with a version and a port.
	maxName = 320
	// maxBreaks is how often one name may be wrapped.
	maxBreaks = 3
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

// skip moves past any of the bytes in set.
func (c *cursor) skip(set string) { c.pos = len(c.text) - len(strings.TrimLeft(c.text[c.pos:], set)) }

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
	for i, breaks := start, 0; ; i, breaks = i+1, breaks+1 {
		for i < limit && (nameByte(c.text[i]) || strings.IndexByte(extra, c.text[i]) >= 0) {
			i++
		}
		if c.pos == start || i < limit && strings.IndexByte(closers, c.text[i]) >= 0 {
			c.pos = i
		}
		if i >= limit || c.text[i] != '\n' || breaks == maxBreaks || closers == "" || c.text[i-1] == ':' || startsEntry(c.text[i+1:]) {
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

// entry is [cursor.line] with the line before, unless that is another entry's.
func (c *cursor) entry() string {
	before := c.before()
	end := strings.LastIndexByte(before, '\n')
	if end < 0 || startsEntry(c.text[c.start-len(before)+end+1:]) {
		return before[end+1:]
	}
	return before[strings.LastIndexByte(before[:end], '\n')+1:]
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
	next, comma := strings.CutPrefix(rest, ",")
	if next = strings.TrimPrefix(next, " "); next == "" || next[0] == '\n' || next[0] == '}' || comma && next[0] == '"' {
		return true
	}
	key := 1
	for key < len(rest) && nameByte(rest[key]) {
		key++
	}
	return key < len(rest) && rest[0] == ' ' && rest[key] == '='
}

// startsEntry reports whether text starts with a line that is no continuation
// of the last: a blank one, an item, a prompt, or one with a level or a time.
func startsEntry(text string) bool {
	if text == "" {
		return true
	}
	switch text[0] {
	case '\n', '{', '[', '$', '#':
		return true
	case '*', '-':
		return strings.HasPrefix(text[1:], " ")
	case '`':
		return strings.HasPrefix(text, "```")
	}
	for _, word := range [...]string{"Error", "ERRO", "error:", "WARN", "INFO", "level="} {
		if text[0] == word[0] && strings.HasPrefix(text, word) {
			return true
		}
	}
	const longestPrefix = 48
	head := text[:min(len(text), longestPrefix)]
	for i := 0; i < len(head) && head[i] != '\n'; i++ {
		switch rest := head[i:]; head[i] {
		case ':':
			if i > 0 && len(rest) > 5 && digit(head[i-1]) && digit(rest[1]) && digit(rest[2]) && rest[3] == ':' && digit(rest[4]) {
				return true
			}
		case 'W', 'N':
			if strings.HasPrefix(rest, "Warning") || strings.HasPrefix(rest, "Normal ") {
				return true
			}
		}
	}
	return false
}

func containsAny(text string, words ...string) bool {
	for _, word := range words {
		if strings.Contains(text, word) {
			return true
		}
	}
	return false
}
