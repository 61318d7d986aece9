package main

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tenterhook/tenterhook/internal/rundir"
	"github.com/tenterhook/tenterhook/internal/undertest"
)

// TestMain puts this program on PATH as tenterhook.
func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"tenterhook": main}) }

// backend is the back end on which the lifecycle tests run.
func backend() string {
	if undertest.OnKind() {
		return "kind"
	}
	return "local"
}

// newHome makes a home directory in which the program knows no other test's
// clusters, yet downloads and compiles nothing twice. It returns the cache
// directory there, and the environment.
func newHome(t testing.TB, home string) (cache string, env []string) {
	cache = filepath.Join(home, ".cache", "tenterhook")
	if runtime.GOOS == "darwin" {
		cache = filepath.Join(home, "Library", "Caches", "tenterhook")
	}
	check(t, os.MkdirAll(cache, 0o700))
	for _, name := range []string{"kubernetes", "webhook"} {
		shared, err := rundir.Cache(name)
		check(t, err)
		check(t, os.MkdirAll(shared, 0o755))
		check(t, os.Symlink(shared, filepath.Join(cache, name)))
	}
	env = append(os.Environ(), "HOME="+home, "XDG_CACHE_HOME=", "XDG_STATE_HOME=", "KUBECONFIG=")
	names := []string{"GOENV", "GOCACHE", "GOPATH"}
	values, err := exec.Command("go", append([]string{"env"}, names...)...).Output()
	check(t, err)
	for n, value := range strings.SplitN(strings.TrimSpace(string(values)), "\n", len(names)) {
		env = append(env, names[n]+"="+value)
	}
	return cache, env
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestScripts runs testdata/*.txtar. The server at $REFUSER answers every request
// with 401; that at $DROPPER hangs up.
func TestScripts(t *testing.T) {
	if backend() != "local" {
		t.Skip("the scripts use the local back end")
	}
	t.Parallel()
	refuser := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	t.Cleanup(refuser.Close)
	dropper := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(dropper.Close)
	runScripts(t, "testdata", "REFUSER="+refuser.URL, "DROPPER="+dropper.URL)
}

// runScripts gives each script of a directory a home of its own. $CACHE is
// tenterhook's cache directory there.
func runScripts(t *testing.T, dir string, vars ...string) {
	testscript.Run(t, testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Setup: func(e *testscript.Env) error {
			cache, env := newHome(t, filepath.Join(e.WorkDir, "home"))
			e.Vars = slices.Concat(e.Vars, env, []string{"TMPDIR=" + e.Getenv("TMPDIR"), "CACHE=" + cache}, vars)
			e.Values[scriptTest{}] = e.T()
			e.Defer(func() { removeAll(t, env) })
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "refuses": refuses, "doc": doc},
	})
}

// removeAll stops what a test that failed halfway has left running.
func removeAll(t testing.TB, env []string) {
	down := exec.Command("tenterhook", "down")
	down.Env = env
	if out, err := down.CombinedOutput(); err != nil {
		t.Errorf("down: %v\n%s", err, out)
	}
}

// exits is "exits STATUS ARG...": tenterhook must exit with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	expectStatus(ts, args[0], "tenterhook", args[1:]...)
}

// startsCluster matches the commands that do, unless they refuse their input.
var startsCluster = regexp.MustCompile(`\btenterhook (run|up|drill)\b`)

// scriptTest is the key under which a script has its subtest.
type scriptTest struct{}

// expectStatus ends a script under -short where it comes to need a cluster.
func expectStatus(ts *testscript.TestScript, want, program string, args ...string) {
	if testing.Short() && want != "2" && startsCluster.MatchString(program+" "+strings.Join(args, " ")) {
		ts.Value(scriptTest{}).(testscript.T).Skip("the rest needs a cluster; leave out -short")
	}
	status := 0
	if err := ts.Exec(program, args...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Fatalf("%v", err)
		}
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != want {
		ts.Fatalf("exit status %d, want %s", status, want)
	}
}

// refuses is "refuses PATTERN ARG...": tenterhook must exit with 2, having
// printed nothing but one line that matches.
func refuses(ts *testscript.TestScript, _ bool, args []string) {
	exits(ts, false, append([]string{"2"}, args[1:]...))
	if !regexp.MustCompile(`\Atenterhook: .*`+args[0]+`.*\n\z`).MatchString(ts.ReadFile("stderr")) || ts.ReadFile("stdout") != "" {
		ts.Fatalf("want only one line, which matches %q", args[0])
	}
}
