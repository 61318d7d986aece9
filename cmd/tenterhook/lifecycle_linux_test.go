package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/internal/undertest"
)

const usersKubeconfig = "# Mine.\napiVersion: v1\nkind: Config\n"

// user has a home directory and a kubeconfig, which must be as it was when the
// test ends.
type user struct {
	t           *testing.T
	home, cache string
	env         []string
	// clusters are the names of all that were seen.
	clusters sets.Set[string]
}

func newUser(t *testing.T) *user {
	undertest.NeedsCluster(t)
	if backend() == "local" {
		t.Parallel()
	}
	u := &user{t: t, home: t.TempDir(), clusters: sets.New[string]()}
	u.cache, u.env = newHome(t, u.home)
	kubeconfig := filepath.Join(u.home, ".kube", "config")
	check(t, os.Mkdir(filepath.Dir(kubeconfig), 0o700))
	check(t, os.WriteFile(kubeconfig, []byte(usersKubeconfig), 0o600))
	t.Cleanup(func() {
		removeAll(t, u.env)
		if now, err := os.ReadFile(kubeconfig); string(now) != usersKubeconfig {
			t.Errorf("the user's kubeconfig is now %q (%v)", now, err)
		}
	})
	return u
}

// job is a command in a process group of its own, as a shell would run it.
type job struct {
	*exec.Cmd
	u              *user
	stdout, stderr string
}

func (u *user) start(args ...string) *job {
	if args[0] == "run" || args[0] == "up" {
		args = append(args, "--backend", backend())
	}
	dir := u.t.TempDir()
	j := &job{Cmd: exec.CommandContext(u.t.Context(), "tenterhook", args...), u: u, stdout: dir + "/out", stderr: dir + "/err"}
	stdout, err := os.Create(j.stdout)
	check(u.t, err)
	defer stdout.Close()
	stderr, err := os.Create(j.stderr)
	check(u.t, err)
	defer stderr.Close()
	j.Env, j.Dir, j.Stdout, j.Stderr, j.SysProcAttr = u.env, u.home, stdout, stderr, &syscall.SysProcAttr{Setpgid: true}
	check(u.t, j.Start())
	return j
}

func read(path string) string {
	content, _ := os.ReadFile(path) // What is not there yet has nothing in it.
	return string(content)
}

// exits waits for a status, and returns standard output.
func (j *job) exits(status int) string {
	j.u.t.Helper()
	if err := j.Wait(); j.ProcessState.ExitCode() != status {
		j.u.t.Fatalf("%s: %v, want status %d\n%s%s", j.Cmd, err, status, read(j.stdout), read(j.stderr))
	}
	return read(j.stdout)
}

// ctrlC signals the whole group, as a terminal does.
func (j *job) ctrlC() { check(j.u.t, syscall.Kill(-j.Process.Pid, syscall.SIGINT)) }

// A moment is a point in a job's life that can be waited for.
type moment func(*job) bool

func printed(text string) moment {
	return func(j *job) bool { return strings.Contains(read(j.stdout)+read(j.stderr), text) }
}

func clusterBegun(j *job) bool { return len(j.u.find("clusters/tenterhook-"+backend()+"-*")) > 0 }

func controlPlaneBegun(j *job) bool {
	return len(j.u.containers()) > 0 || strings.Contains(fmt.Sprint(j.u.processes()), "kube-apiserver --")
}

func (j *job) reaches(m moment) {
	j.u.t.Helper()
	j.u.await(func() error {
		if j.u.find("clusters/tenterhook-*"); !m(j) {
			return fmt.Errorf("%s got no further than:\n%s%s", j.Cmd, read(j.stdout), read(j.stderr))
		}
		return nil
	})
}

func (u *user) await(try func() error) {
	u.t.Helper()
	// The first test to run may have to fetch or build Kubernetes.
	ctx, cancel := context.WithTimeout(u.t.Context(), 15*time.Minute)
	defer cancel()
	check(u.t, kube.Await(ctx, func(context.Context) error { return try() }))
}

// find globs in the cache directory.
func (u *user) find(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(u.cache, pattern))
	check(u.t, err)
	for _, path := range paths {
		u.clusters.Insert(filepath.Base(path))
	}
	return paths
}

// processes lists the command lines of those that know of the home directory.
func (u *user) processes() []string {
	var found []string
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		cwd, _ := os.Readlink(dir + "/cwd")
		if command := read(dir + "/cmdline"); strings.Contains(cwd+command, u.home) {
			found = append(found, strings.ReplaceAll(command, "\x00", " "))
		}
	}
	return found
}

func (u *user) containers() []string {
	var found []string
	for name := range u.clusters {
		if strings.HasPrefix(name, "tenterhook-kind-") {
			ids, err := exec.Command("docker", "ps", "--all", "--quiet", "--filter=name="+name).Output()
			check(u.t, err)
			found = append(found, strings.Fields(string(ids))...)
		}
	}
	return found
}

// noProcessStays allows for the moment that the kernel takes to end them.
func (u *user) noProcessStays() {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), time.Minute)
	defer cancel()
	check(u.t, kube.Await(ctx, func(context.Context) error {
		if left := u.processes(); len(left) > 0 {
			return fmt.Errorf("still running: %q", left)
		}
		return nil
	}))
}

func (u *user) nothingIsLeft() {
	u.t.Helper()
	if left := slices.Concat(u.find("clusters/tenterhook-*"), u.find("held/*"), u.containers()); len(left) > 0 {
		u.t.Errorf("left behind: %q", left)
	}
	u.noProcessStays()
}

func TestCtrlCLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		args   string
		when   moment
		status int
	}{
		"as the cluster is begun":     {"run", clusterBegun, 2},
		"as the control plane starts": {"run --label reported", controlPlaneBegun, 2},
		"among the scenarios":         {"run healthy-admission slow-webhook --keep", printed("Running"), 2},
		"before detaching":            {"up node-ip-cert --detach --kubeconfig-out k", controlPlaneBegun, 2},
		"in the foreground":           {"up --kubeconfig-out k", printed("is up"), 0},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			j := u.start(strings.Fields(c.args)...)
			j.reaches(c.when)
			j.ctrlC()
			j.ctrlC()
			j.exits(c.status)
			if said := read(j.stderr); c.status != 0 && !strings.HasSuffix(said, "tenterhook: interrupted\n") {
				t.Errorf("it said:\n%s", said)
			}
			if read(filepath.Join(u.home, "k")) != "" {
				t.Error("the kubeconfig outlived its cluster")
			}
			u.nothingIsLeft()
		})
	}
}

func TestDownRemovesWhatSIGKILLLeft(t *testing.T) {
	u := newUser(t)
	j := u.start("run", "slow-webhook")
	j.reaches(printed("Running"))
	check(t, j.Process.Kill())
	j.exits(-1)
	u.noProcessStays()

	if out := u.start("down").exits(0); !strings.Contains(out, "removed tenterhook-"+backend()) {
		t.Errorf("down said %q", out)
	}
	u.nothingIsLeft()
}

func TestAFixThatIsKilledCanBeFinishedAndUndone(t *testing.T) {
	u := newUser(t)
	u.start("up", "cn-only-cert", "--detach", "--kubeconfig-out", "k").exits(0)
	j := u.start("fix", "--kubeconfig", "k", "--yes")
	// Each write is on record before it is made.
	j.reaches(func(*job) bool {
		records, _ := filepath.Glob(filepath.Join(u.home, ".local", "state", "tenterhook", "*", "undo-*.json")) // The pattern is well formed.
		return len(records) > 0
	})
	check(t, j.Process.Kill())
	if j.Wait() == nil {
		t.Skip("this process was starved for so long that the fix ended first")
	}

	u.start("fix", "--kubeconfig", "k", "--yes").exits(0)
	u.start("undo", "--kubeconfig", "k", "--yes").exits(0)
	if out := u.start("undo", "--kubeconfig", "k", "--yes").exits(0); strings.Contains(out, "undone") {
		t.Errorf("one undo did not reverse both runs:\n%s", out)
	}
	u.await(func() error {
		j := u.start("diagnose", "--kubeconfig", "k")
		if err := j.Wait(); !printed("✗ cert-no-san")(j) {
			return fmt.Errorf("the fault is not back (%w):\n%s", err, read(j.stdout))
		}
		return nil
	})
}

func TestKillingTheCallerEndsAClusterNotYetDetached(t *testing.T) {
	u := newUser(t)
	j := u.start("up", "--detach")
	j.reaches(controlPlaneBegun)
	check(t, j.Process.Kill())
	j.exits(-1)
	u.noProcessStays()
	u.nothingIsLeft()
}

func TestRunsAtOnceDoNotCollideAndDownSparesThem(t *testing.T) {
	u := newUser(t)
	runs := []*job{u.start("run", "node-ip-cert"), u.start("run", "node-ip-cert")}
	for _, j := range runs {
		j.reaches(printed("Running"))
		if out := u.start("down").exits(0); out != "Nothing to remove\n" {
			t.Errorf("down said %q", out)
		}
	}
	for _, j := range runs {
		j.exits(0)
	}
	u.nothingIsLeft()
}

func TestDownByName(t *testing.T) {
	u := newUser(t)
	var first, second struct{ Name, Kubeconfig string }
	a, b := u.start("up", "--detach", "-o", "json"), u.start("up", "--detach", "-o", "json", "--kubeconfig-out", "k")
	check(t, json.Unmarshal([]byte(a.exits(0)), &first))
	check(t, json.Unmarshal([]byte(b.exits(0)), &second))
	u.find("clusters/tenterhook-*")

	if out := u.start("down", first.Name).exits(0); out != "✓ removed "+first.Name+"\n" || read(first.Kubeconfig) != "" {
		t.Errorf("down said %q, or left the cluster", out)
	}
	config, err := clientcmd.BuildConfigFromFlags("", second.Kubeconfig)
	check(t, err)
	_, err = discovery.NewDiscoveryClientForConfigOrDie(config).ServerVersion()
	check(t, err)

	u.start("down").exits(0)
	u.nothingIsLeft()
}
