package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"
)

// build compiles the command as users get it.
func build(b *testing.B) string {
	b.Helper()
	binary := filepath.Join(b.TempDir(), "tenterhook")
	execute(b, exec.CommandContext(b.Context(), "go", "build", "-o", binary, "../../cmd/tenterhook"))
	return binary
}

// execute runs a command that must succeed, and returns how long it took.
func execute(b *testing.B, cmd *exec.Cmd) time.Duration {
	b.Helper()
	return executeFor(b, 0, cmd)
}

// executeFor is execute for a command that must exit with a status.
func executeFor(b *testing.B, status int, cmd *exec.Cmd) time.Duration {
	b.Helper()
	start := time.Now()
	if out, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != status {
		b.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return time.Since(start)
}

// medians times the contenders in turn, so that a busy moment costs them alike.
func medians(rounds int, contenders ...func() time.Duration) []float64 {
	times := make([][]time.Duration, len(contenders))
	for range rounds {
		for i, contender := range contenders {
			times[i] = append(times[i], contender())
		}
	}
	seconds := make([]float64, len(contenders))
	for i := range times {
		slices.Sort(times[i])
		seconds[i] = times[i][rounds/2].Seconds()
	}
	return seconds
}

func timed(b *testing.B, name string, args ...string) func() time.Duration {
	return func() time.Duration { return execute(b, exec.CommandContext(b.Context(), name, args...)) }
}

// report replaces the time of the whole benchmark, which means nothing here.
func report(b *testing.B, metrics map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range metrics {
		b.ReportMetric(value, unit)
	}
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakMegabytes watches a command's resident memory, and is 0 without /proc. The
// kernel's own figure for a child includes this process, which holds a cluster.
func peakMegabytes(b *testing.B, name string, args ...string) float64 {
	b.Helper()
	var out bytes.Buffer
	cmd := exec.CommandContext(b.Context(), name, args...)
	cmd.Stdout, cmd.Stderr = &out, &out
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for peak, tick := 0.0, time.Tick(2*time.Millisecond); ; {
		select {
		case err := <-done:
			if err != nil {
				b.Fatalf("%s: %v\n%s", cmd, err, &out)
			}
			return peak / 1024
		case <-tick:
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			if match := highWaterMark.FindSubmatch(status); match != nil {
				peak, _ = strconv.ParseFloat(string(match[1]), 64)
			}
		}
	}
}
