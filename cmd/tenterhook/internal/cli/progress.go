package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

const eraseLine = "\r" + ansi.EraseEntireLine

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// progress says on standard error what is being done: on a terminal in one line
// that is redrawn and finally erased, elsewhere in a plain line for each step.
// It is safe for concurrent use.
type progress struct {
	out io.Writer
	// terminal is nil where lines cannot be redrawn.
	terminal *os.File

	mu      sync.Mutex
	message string
	since   time.Time
	redraw  *time.Timer
}

func newProgress(out io.Writer) *progress {
	p := &progress{out: out}
	if isTerminal(out) && os.Getenv("TERM") != "dumb" && os.Getenv("CI") == "" {
		p.terminal = out.(*os.File)
	}
	return p
}

// say announces a step.
func (p *progress) say(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	message = oneLine(message)
	if p.terminal == nil && message != p.message {
		fmt.Fprintln(p.out, message)
	}
	if p.message == "" {
		p.since = time.Now()
	}
	p.message = message
	p.draw()
}

// sayOnTerminal shows that a wait is no hang. A log needs no such line.
func (p *progress) sayOnTerminal(message string) {
	if p.terminal != nil {
		p.say(message)
	}
}

// clear erases the line. Call it before printing anything else.
func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	p.message = ""
}

// above runs write with the line out of the way, then puts the line back.
func (p *progress) above(write func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	write()
	p.draw()
}

func (p *progress) erase() {
	if p.redraw != nil {
		p.redraw.Stop()
		p.redraw = nil
		fmt.Fprint(p.out, eraseLine)
	}
}

func (p *progress) draw() {
	if p.terminal == nil || p.message == "" {
		return
	}
	const frame = 100 * time.Millisecond
	width, _, err := term.GetSize(int(p.terminal.Fd()))
	if err != nil || width == 0 {
		width = 80
	}
	elapsed := time.Since(p.since)
	line := fmt.Sprintf("%c %s  %s", spinner[int(elapsed/frame)%len(spinner)], p.message, elapsed.Truncate(time.Second))
	// A line that reaches the last column wraps, and can no longer be erased.
	fmt.Fprint(p.out, eraseLine+ansi.Truncate(line, width-1, "…"))
	if p.redraw != nil {
		p.redraw.Stop()
	}
	p.redraw = time.AfterFunc(frame, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.draw()
	})
}
