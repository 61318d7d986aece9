package local

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/local/internal/binaries"
	"github.com/tenterhook/tenterhook/internal/rundir"
	"github.com/tenterhook/tenterhook/internal/undertest"
)

// ownerVariable makes the test program a cluster's owner, for a test to kill.
const ownerVariable = "TENTERHOOK_TEST_OWNER"

func ownCluster(programs string) {
	flags := map[string]string{"audit-log-path": "audit.log", "audit-policy-file": filepath.Join(programs, "audit.yaml"), "enable-aggregator-routing": "true"}
	c, err := Backend{Binaries: programs}.Start(context.Background(), harness.ClusterSpec{APIServerFlags: flags})
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	fmt.Println(c.Kubeconfig())
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

// wrappers makes a directory of scripts that note their process IDs, run a line
// of shell, and become the real programs. It then moves the cache to a home so
// deep that no socket there could be named.
func wrappers(t *testing.T, line string) string {
	undertest.NeedsCluster(t)
	version, err := Backend{}.Resolve(t.Context(), undertest.Kubernetes())
	check(t, err)
	programs, err := Backend{}.programs(t.Context(), harness.ClusterSpec{Kubernetes: version})
	check(t, err)
	dir := t.TempDir()
	for _, program := range []string{binaries.APIServer, binaries.ControllerManager} {
		check(t, os.Symlink(filepath.Join(programs, program), filepath.Join(dir, program+".real")))
		check(t, os.WriteFile(filepath.Join(dir, program), []byte(`#!/bin/sh
[ "$1" = --version ] && exec echo Kubernetes v`+version+`
echo $$ >> "${0%/*}/pids"
`+line+`
exec "$0.real" "$@"
`), 0o755))
	}
	home := filepath.Join(t.TempDir(), strings.Repeat("long ", 40))
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", home)
	return dir
}

// survivors fails while a process that the wrappers started is alive.
func survivors(dir string) error {
	pids, _ := os.ReadFile(filepath.Join(dir, "pids"))
	for pid := range strings.FieldsSeq(string(pids)) {
		// An orphan stays a zombie where process 1 does not reap.
		if state, _ := exec.Command("ps", "-o", "stat=", "-p", pid).Output(); len(state) > 0 && !bytes.Contains(state, []byte("Z")) {
			return fmt.Errorf("process %s is alive", pid)
		}
	}
	return nil
}

func checkNothingLeft(t *testing.T, dir string) {
	t.Helper()
	check(t, survivors(dir))
	clusters, err := rundir.Cache("clusters")
	check(t, err)
	if left, _ := filepath.Glob(filepath.Join(clusters, "tenterhook-*")); len(left) > 0 {
		t.Errorf("left behind: %s", left)
	}
}

func TestKilledOwnerLeavesNoProcess(t *testing.T) {
	// The first API server loses its port to another program, and the programs
	// have children of their own, as the go command does.
	dir := wrappers(t, `[ -e "${0%/*}/lost" ] || { : > "${0%/*}/lost"; echo "bind: address already in use"; exit 1; }
/bin/sleep 600 & echo $! >> "${0%/*}/pids"`)
	check(t, os.WriteFile(filepath.Join(dir, "audit.yaml"), []byte("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, verbs: [create]}]"), 0o600))
	self, err := os.Executable()
	check(t, err)
	owner := exec.CommandContext(t.Context(), self)
	owner.Env = append(os.Environ(), ownerVariable+"="+dir)
	var stderr bytes.Buffer
	owner.Stderr = &stderr
	_, err = owner.StdinPipe()
	check(t, err)
	stdout, err := owner.StdoutPipe()
	check(t, err)
	check(t, owner.Start())
	kubeconfig, _ := bufio.NewReader(stdout).ReadString('\n')
	if audit, err := os.ReadFile(filepath.Join(filepath.Dir(kubeconfig), "audit.log")); !bytes.Contains(audit, []byte("system:node:")) {
		t.Errorf("the owner said %q, and its audit log does not show the node: %v", kubeconfig, err)
	}
	if survivors(dir) == nil {
		t.Error("no process was seen running")
	}

	check(t, owner.Process.Kill())
	_ = owner.Wait()
	if stderr.Len() > 0 {
		t.Errorf("the cluster printed: %s", &stderr)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	check(t, kube.Await(ctx, func(context.Context) error { return survivors(dir) }))
	abandoned, err := rundir.Abandoned()
	check(t, err)
	for _, left := range abandoned {
		check(t, left.Remove())
	}
	checkNothingLeft(t, dir)
}

func TestInterruptedStartLeavesNothing(t *testing.T) {
	for processes := range 3 {
		t.Run("after "+strconv.Itoa(processes)+" processes", func(t *testing.T) {
			// The controllers never get ready, so the start cannot outrun the interrupt.
			dir := wrappers(t, `case "$0" in *manager) exec /bin/sleep 600 ;; esac`)
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			interruptSoon := func(string) {
				go func() {
					defer interrupt()
					_ = kube.Await(ctx, func(context.Context) error {
						if pids, _ := os.ReadFile(filepath.Join(dir, "pids")); bytes.Count(pids, []byte("\n")) < processes {
							return errors.New("not yet")
						}
						return nil
					})
				}()
			}
			if _, err := (Backend{Binaries: dir}).Start(ctx, harness.ClusterSpec{Progress: interruptSoon}); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
			checkNothingLeft(t, dir)
		})
	}
}

func TestRefusals(t *testing.T) {
	dir := wrappers(t, "")
	for want, c := range map[string]struct {
		Backend
		harness.ClusterSpec
	}{
		"is not a Kubernetes version":       {ClusterSpec: harness.ClusterSpec{Kubernetes: "newest"}},
		"ask for 1.28 or later":             {ClusterSpec: harness.ClusterSpec{Kubernetes: "1.9"}},
		"use conda, release or go":          {Backend: Backend{Source: "apt"}},
		"--binaries needs a directory with": {Backend: Backend{Binaries: t.TempDir()}},
		"not 1.99;":                         {Backend{Binaries: dir}, harness.ClusterSpec{Kubernetes: "1.99"}},
		"not 1.34.99;":                      {Backend{Binaries: dir}, harness.ClusterSpec{Kubernetes: "1.34.99"}},
		"unknown flag: --no-such-flag":      {Backend{Binaries: dir}, harness.ClusterSpec{APIServerFlags: map[string]string{"no-such-flag": "1"}}},
		"--secure-port itself":              {Backend{Binaries: dir}, harness.ClusterSpec{APIServerFlags: map[string]string{"secure-port": "0"}}},
	} {
		if _, err := c.Start(t.Context(), c.ClusterSpec); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v; want one line with %q", err, want)
		}
	}
	checkNothingLeft(t, dir)
}

func TestExportLogs(t *testing.T) {
	s := newSpace(t)
	dir := filepath.Join(t.TempDir(), "logs")
	s.must(errors.Join(shared.ExportLogs(s.ctx, dir), shared.ExportLogs(s.ctx, dir)))
	if log, err := os.ReadFile(filepath.Join(dir, "kube-apiserver.log")); !bytes.Contains(log, []byte("v"+shared.Version())) {
		t.Errorf("the API server's log does not name its version: %v", err)
	}
}

// BenchmarkStart measures an empty cluster, started and closed.
func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		c, err := Backend{}.Start(b.Context(), harness.ClusterSpec{Kubernetes: undertest.Kubernetes()})
		check(b, err)
		check(b, c.Close(b.Context()))
	}
}
