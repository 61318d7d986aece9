package symptom

import (
	"cmp"
	"slices"
	"strings"
)

// maxMessage bounds how far from its opener a call's reason is looked for.
const maxMessage = 8 << 10

// A reader yields the matches in cleaned text. Their strings share its memory,
// and their Text may still be wrapped.
type reader struct {
	text string
	pos  int
	// hints are the clues passed on the way.
	hints []Clue
	// said is the phrase that ended the last match, at saidAt.
	said   *phrase
	saidAt int
	// m and trial live here so that reading a phrase allocates nothing.
	m, trial Match
	c        cursor
}

// next returns the next match whose first phrase starts before limit.
func (r *reader) next(limit int) (Match, bool) {
	for {
		p, start, end := theLexer().find(r.text, r.pos)
		if p == nil || start >= limit {
			r.pos = max(r.pos, limit)
			return Match{}, false
		}
		r.pos = end
		if r.noteHint(p, end) || p.role == reason || p.role == vague || p.role == detail {
			continue
		}
		if r.restates(p, start) {
			continue
		}
		r.m, r.c = Match{}, cursor{text: r.text}
		if !r.try(p, start, end) || p.role == telling && r.trial.Service == "" && !concernsHook(&r.c) {
			continue
		}
		r.accept(p)
		if p.role == opener {
			r.readCall(p)
		} else {
			r.m.Text = r.text[r.c.start:r.c.lineEnd()]
		}
		return r.m, true
	}
}

// noteHint reports whether p is a hint, and keeps its clue.
func (r *reader) noteHint(p *phrase, end int) bool {
	if p.role != hint {
		return false
	}
	if !slices.Contains(r.hints, p.clue) && (p.read == nil || p.read(&cursor{text: r.text, start: end, pos: end}, nil)) {
		r.hints = append(r.hints, p.clue)
	}
	return true
}

// try reads a phrase into a copy of the match so far.
func (r *reader) try(p *phrase, start, end int) bool {
	r.trial, r.c.start, r.c.pos = r.m, start, end
	if p.symptom != "" {
		r.trial.Symptom = p.symptom
	}
	r.trial.add(p.clue)
	return p.read == nil || p.read(&r.c, &r.trial)
}

func (r *reader) accept(p *phrase) { r.m, r.pos, r.said, r.saidAt = r.trial, r.c.pos, p, r.c.pos }

// restates reports whether p only goes on with the last match, as the second
// half of "unable to load root certificates: unable to parse bytes" does.
func (r *reader) restates(p *phrase, start int) bool {
	const nearby = 16
	return r.said != nil && p != r.said && p.role != opener && p.symptom == r.said.symptom && start-r.saidAt < nearby
}

// readCall follows a message from its first opener, through those nested in
// it, to the reason.
func (r *reader) readCall(first *phrase) {
	c := &r.c
	outer := *c
	from, last := c.start, c.pos
	bounded := r.text[:min(len(r.text), from+maxMessage)]
	c.inCall = true
	for opened := first; ; {
		p, start, end := theLexer().find(bounded, r.pos)
		if p == nil || breaksEntry(r.text, r.pos, start) {
			break
		}
		r.pos = end
		c.relayed = relayed(r.m.Symptom, p, start-last)
		if r.noteHint(p, end) || c.relayed && (p.role != opener || p.read == nil) {
			continue
		}
		known := r.m
		if !r.try(p, start, end) {
			continue
		}
		if p.role == opener {
			if beside(opened, p, &known, &r.trial) {
				r.pos = start
				bounded = bounded[:start]
				break
			}
			if nested(&known, &r.trial) {
				r.m, c.sawURL = Match{Via: cmp.Or(known.Via, known.Hook)}, false
				r.try(p, start, end)
				from = c.start
			} else if known.Symptom == DiscoveryFailed {
				r.trial.Symptom = DiscoveryFailed
			}
			opened = p
		}
		r.accept(p)
		last = r.pos
		if p.role != opener && p.role != vague && p.role != detail {
			break
		}
	}
	if last <= len(bounded) {
		c.text = bounded
	}
	c.start, c.pos = from, last
	r.m.Text = strings.TrimRight(r.text[from:c.lineEnd()], " ,;")
	if r.m.Symptom != Denied && makesOwnPods(&outer, &r.m) {
		r.m.add(OwnPods)
	}
}

// relayed reports whether a phrase, gap bytes after the last, is part of what
// the hook itself answered. That is about the hook's own work, even when it is
// a timeout or a certificate; only a further hook named there takes the blame.
func relayed(so ID, p *phrase, gap int) bool {
	switch so {
	case Denied:
		return true
	case BadResponse:
		return p.symptom != PathNotFound
	case ConversionFailed:
		// The API server's own reason follows at once, and starts with the
		// URL unless the trouble came before or after the request.
		return gap > len(" the server is currently ") ||
			p.role != opener && !slices.Contains([]ID{PathNotFound, BadResponse, DiscoveryFailed, UnparsableBundle, ServiceNotFound, NoEndpoints}, p.symptom)
	}
	return false
}

// beside reports whether an opener starts the next message of a list, rather
// than going on with the current one.
func beside(opened, p *phrase, known, next *Match) bool {
	switch {
	case known.Symptom == BadResponse:
		return false
	case next.Symptom == Denied:
		return known.Symptom != ConversionFailed
	case known.Symptom == Denied:
		return false
	case known.Hook != "" && (next.Hook != known.Hook || next.Kind != known.Kind || next.Symptom == DiscoveryFailed):
		return true
	case known.Kind != "" && known.Symptom != ConversionFailed:
		return next.Hook != "" || opened.symptom == CallFailed && p.symptom != CallFailed
	}
	// Where a hook fails open, the API server's log names it twice.
	return opened == p && !known.FailOpen
}

// nested reports whether an opener names another hook than the one so far.
func nested(known, next *Match) bool {
	return known.Symptom == Denied || next.Hook != known.Hook && !known.FailOpen || next.Kind != known.Kind
}

// breaksEntry reports whether a new log entry starts within text[from:to].
func breaksEntry(text string, from, to int) bool {
	// No terminal or formatter wraps a message after more than this.
	const widestLine = 400
	if containsAny(text[from:to], `},{"`, `}{"`) {
		return true
	}
	for from < to {
		i := strings.IndexByte(text[from:to], '\n')
		if i < 0 {
			break
		}
		from += i + 1
		if startsEntry(text[from:]) || from > widestLine && strings.IndexByte(text[from-widestLine:from-1], '\n') < 0 {
			return true
		}
	}
	return false
}

// leadIn holds the words that come before a telling phrase in its own error.
var leadIn = map[string]bool{
	"error": true, "tls": true, "failed": true, "to": true, "verify": true, "x": true, "certificate": true, "http": true,
	"first": true, "record": true, "specifies": true, "an": true, "no": true, "service": true, "port": true,
}

// concernsHook reports whether an error outside any call is worth explaining:
// its entry speaks of a webhook, or it was pasted with nothing before it. The
// same words from an image pull or a kubeconfig are none of ours.
func concernsHook(c *cursor) bool {
	entry := c.line()
	if strings.HasSuffix(c.text[:c.start-len(entry)], ":\n") {
		entry = c.entry()
	}
	entry = strings.ToLower(entry)
	if containsAny(entry, "://", "unable to connect", "pull") {
		return false
	}
	if containsAny(entry, "webhook", "admission", "cabundle") {
		return true
	}
	for word := range strings.FieldsFuncSeq(entry, func(r rune) bool { return r < 'a' || r > 'z' }) {
		if !leadIn[word] {
			return false
		}
	}
	return true
}
