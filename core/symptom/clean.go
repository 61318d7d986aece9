package symptom

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// clean appends src to dst without what terminals, log formats and web pages
// put into a message: colour codes, any depth of escaping, frames, and runs of
// white space. Lines end in \n and start with their first word.
func clean(dst, src []byte) []byte {
	for len(src) > 0 {
		n := 0
		for n < len(src) && (plain[src[n]] || src[n] == ' ' && n > 0 && src[n-1] != ' ') {
			n++
		}
		if n > 0 {
			dst, src = append(dst, src[:n]...), src[n:]
			continue
		}
		r, size := decode(src)
		src = src[size:]
		switch {
		case r == escape || r == '␛' || r == utf8.RuneError:
			// Web pages show the escape character as one of the other two.
			src = src[colourCode(src):]
		case r == '\r' && len(src) > 0 && src[0] == '\n':
		case r == '\n' || r == '\r':
			dst = append(bytes.TrimRight(dst, " "), '\n')
		case '─' <= r && r <= '╿':
			dst = dropStamp(dst)
		case (r == '>' || r == '|' || unicode.IsSpace(r)) && atLineStart(dst):
		case unicode.IsSpace(r):
			if dst[len(dst)-1] != ' ' {
				dst = append(dst, ' ')
			}
		case r == ']':
			dst, src = unlink(dst, src)
		case r == '<' && bytes.HasPrefix(src, []byte("http")):
		case r == '“' || r == '”' || r == '„':
			dst = append(dst, '"')
		case r == '‘' || r == '’':
			dst = append(dst, '\'')
		case unicode.IsGraphic(r):
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}

const escape = '\x1b'

// plain marks the bytes that clean copies as they are.
var plain = func() (table [256]bool) {
	for c := '!'; c <= '~'; c++ {
		table[c] = !strings.ContainsRune(`\&^<>|]`, c)
	}
	return table
}()

// spellings are the ways to write a character, other than with a backslash.
var spellings = []struct {
	text string
	r    rune
}{
	{"&quot;", '"'}, {"&#34;", '"'}, {"&#39;", '\''}, {"&#x27;", '\''}, {"&nbsp;", ' '}, {"^[", escape},
}

// decode returns the first character of src, however it is spelled. What
// stands for nothing is returned as 0.
func decode(src []byte) (r rune, size int) {
	switch src[0] {
	case '&', '^':
		for _, s := range spellings {
			if bytes.HasPrefix(src, []byte(s.text)) {
				return s.r, len(s.text)
			}
		}
	case '\\':
		rest := bytes.TrimLeft(src, `\`)
		r, size = unescape(rest)
		return r, len(src) - len(rest) + size
	}
	return utf8.DecodeRune(src)
}

// unescape reads what follows a run of backslashes.
func unescape(src []byte) (r rune, size int) {
	if len(src) == 0 {
		return 0, 0
	}
	switch src[0] {
	case 'n':
		return '\n', 1
	case 't':
		return ' ', 1
	case 'r':
		return 0, 1
	case 'u':
		return number(src, 4, 16)
	case 'x':
		return number(src, 2, 16)
	case '0':
		return number(src, 2, 8)
	}
	return 0, 0
}

func number(src []byte, digits, base int) (r rune, size int) {
	if len(src) > digits {
		if n, err := strconv.ParseUint(string(src[1:1+digits]), base, 16); err == nil {
			return rune(n), 1 + digits
		}
	}
	return 0, 0
}

// colourCode returns the length of the control sequence that src starts with,
// the escape character having been read.
func colourCode(src []byte) int {
	if len(src) == 0 || src[0] != '[' {
		return 0
	}
	rest := bytes.TrimLeft(src[1:], "0123456789;:?")
	return min(len(src)-len(rest)+1, len(src))
}

// unlink keeps the text of a Markdown link, which an issue tracker makes of
// the URL in a pasted error. The closing bracket has just been read.
func unlink(dst, src []byte) (newDst, newSrc []byte) {
	if bytes.HasPrefix(src, []byte("(http")) {
		from := max(0, len(dst)-maxName)
		open, end := bytes.LastIndexByte(dst[from:], '['), bytes.IndexAny(src[:min(len(src), maxName)], ") \n")
		if open >= 0 && end >= 0 && src[end] == ')' {
			return slices.Delete(dst, from+open, from+open+1), src[end+1:]
		}
	}
	return append(dst, ']'), src
}

func atLineStart(text []byte) bool { return len(text) == 0 || text[len(text)-1] == '\n' }

// dropStamp removes the time that a CI log puts before a frame, which would
// otherwise stand in the middle of every wrapped message.
func dropStamp(text []byte) []byte {
	const longestStamp = 40
	rest := bytes.TrimRight(text[max(0, len(text)-longestStamp):], "0123456789-:.TZ+[] ")
	if start := max(0, len(text)-longestStamp) + len(rest); atLineStart(text[:start]) {
		return text[:start]
	}
	return text
}

// oneLine joins a wrapped message.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
