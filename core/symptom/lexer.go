package symptom

import "sync"

// A lexer finds every phrase in one pass, at a cost per byte that does not
// depend on how many there are (Aho and Corasick's automaton). An alternation
// in package regexp is a hundred times too slow for a large log.
type lexer struct {
	// class numbers the characters that phrases use. Class 0 is any other,
	// and class skipped leaves every state as it is.
	class [256]uint8
	steps [][classes]uint16
	// ends holds the phrase that is complete in each state, if any.
	ends []*phrase
}

const (
	classes = 64
	skipped = 1
)

var theLexer = sync.OnceValue(func() *lexer { return newLexer(phrases) })

// filler reports whether c is white space or a quote: what wrapping and
// escaping add, drop and change.
func filler(c byte) bool { return c == ' ' || c == '\n' || quote(c) }

func quote(c byte) bool { return c == '"' || c == '\'' || c == '`' }

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

func newLexer(phrases []phrase) *lexer {
	l := &lexer{steps: make([][classes]uint16, 1), ends: make([]*phrase, 1)}
	used := uint8(skipped)
	for i := range phrases {
		state := uint16(0)
		for _, c := range []byte(phrases[i].text) {
			if filler(c) {
				continue
			}
			if c = lower(c); l.class[c] == 0 {
				used++
				l.class[c] = used
			}
			if l.steps[state][l.class[c]] == 0 {
				l.steps[state][l.class[c]] = uint16(len(l.steps))
				l.steps, l.ends = append(l.steps, [classes]uint16{}), append(l.ends, nil)
			}
			state = l.steps[state][l.class[c]]
		}
		l.ends[state] = &phrases[i]
	}
	for c := range l.class {
		if l.class[c] = l.class[lower(byte(c))]; filler(byte(c)) {
			l.class[c] = skipped
		}
	}
	l.link()
	return l
}

// link turns the tree of phrases into an automaton: a step that leaves the
// tree goes where the longest suffix of the text read so far would have gone.
func (l *lexer) link() {
	suffix := make([]uint16, len(l.steps))
	for queue := []uint16{0}; len(queue) > 0; queue = queue[1:] {
		state := queue[0]
		if l.ends[state] == nil {
			l.ends[state] = l.ends[suffix[state]]
		}
		for class, child := range l.steps[state] {
			switch {
			case class == skipped:
				l.steps[state][class] = state
			case child == 0:
				l.steps[state][class] = l.steps[suffix[state]][class]
			default:
				if state != 0 {
					suffix[child] = l.steps[suffix[state]][class]
				}
				queue = append(queue, child)
			}
		}
	}
}

// find returns the first phrase in text[from:], where it starts and where it
// ends; or nil.
func (l *lexer) find(text string, from int) (p *phrase, start, end int) {
	state := uint16(0)
	for i := from; i < len(text); i++ {
		state = l.steps[state][l.class[text[i]]%classes]
		if p = l.ends[state]; p == nil {
			continue
		}
		start = i + 1
		for j := range len(p.text) {
			if filler(p.text[j]) {
				continue
			}
			for start--; filler(text[start]); {
				start--
			}
		}
		return p, start, i + 1
	}
	return nil, len(text), len(text)
}
