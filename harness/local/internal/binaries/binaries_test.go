package binaries

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenterhook/tenterhook/harness/internal/release"
)

const served = "1.33.4"

// script stands for either program.
func script(version string) string { return "#!/bin/sh\necho Kubernetes v" + version + "\n" }

// site is a release site with one version. Send, if set, delivers the programs.
func site(t *testing.T, send func(w http.ResponseWriter, r *http.Request, program string)) Download {
	program := script(served)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch url := r.URL.Path; {
		case url == "/stable.txt" || url == "/stable-1.33.txt":
			fmt.Fprintln(w, "v"+served)
		case !strings.HasPrefix(url, "/v"+served+"/bin/"):
			http.NotFound(w, r)
		case path.Ext(url) == ".sha256":
			fmt.Fprintf(w, "%x", sha256.Sum256([]byte(program)))
		case send != nil:
			send(w, r, program)
		default:
			fmt.Fprint(w, program)
		}
	}))
	t.Cleanup(server.Close)
	return Download{Site: server.URL, Patience: time.Minute}
}

func sendHalf(w http.ResponseWriter, program string) {
	w.Header().Set("Content-Length", strconv.Itoa(len(program)))
	fmt.Fprint(w, program[:len(program)/2])
	w.(http.Flusher).Flush()
}

func store(t *testing.T, sources ...Source) Store { return Store{Dir: t.TempDir(), Sources: sources} }

func quiet(string) {}

func mustGet(t *testing.T, s Store, version string) {
	t.Helper()
	dir, err := s.Get(t.Context(), version, quiet)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := VersionIn(t.Context(), dir); got != version {
		t.Fatalf("got %q, %v; want %s", got, err, version)
	}
}

// mustRefuse also checks that the failure is one line and leaves nothing.
func mustRefuse(ctx context.Context, t *testing.T, s Store, version, want string) {
	t.Helper()
	_, err := s.Get(ctx, version, quiet)
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got %v; want one line with %q", err, want)
	}
	entries, _ := os.ReadDir(s.Dir)
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), version) {
			t.Errorf("%s was left in the cache", entry.Name())
		}
	}
}

func TestBadDownloadsAreNotCached(t *testing.T) {
	for want, send := range map[string]func(http.ResponseWriter, *http.Request, string){
		"does not match its published SHA-256": func(w http.ResponseWriter, _ *http.Request, program string) { fmt.Fprint(w, program+"#") },
		"unexpected EOF":                       func(w http.ResponseWriter, _ *http.Request, program string) { sendHalf(w, program) },
		"Bad Gateway":                          func(w http.ResponseWriter, _ *http.Request, _ string) { w.WriteHeader(http.StatusBadGateway) },
	} {
		t.Run(want, func(t *testing.T) {
			s := store(t, site(t, send))
			mustRefuse(t.Context(), t, s, served, want)
			s.Sources = append(s.Sources, site(t, nil))
			mustGet(t, s, served)
		})
	}
}

func TestStalledDownloadGivesUp(t *testing.T) {
	source := site(t, func(w http.ResponseWriter, r *http.Request, program string) {
		sendHalf(w, program)
		<-r.Context().Done()
	})
	source.Patience = 100 * time.Millisecond
	mustRefuse(t.Context(), t, store(t, source), served, "no answer for")
}

func TestUnreachableSiteGivesWay(t *testing.T) {
	silent := httptest.NewUnstartedServer(nil)
	defer silent.Close()
	unreachable := Download{Site: "http://" + silent.Listener.Addr().String(), Patience: 50 * time.Millisecond}
	mustRefuse(t.Context(), t, store(t, unreachable), served, "release download: no answer for 50ms")
	mustGet(t, store(t, unreachable, site(t, nil)), served)
}

func TestInterruptedDownloadTriesNoOtherSource(t *testing.T) {
	ctx, interrupt := context.WithCancelCause(t.Context())
	source := site(t, func(w http.ResponseWriter, r *http.Request, program string) {
		sendHalf(w, program)
		interrupt(errors.New("interrupted"))
		<-r.Context().Done()
	})
	mustRefuse(ctx, t, store(t, source, site(t, nil)), served, "get Kubernetes 1.33.4: interrupted")
}

func TestVersionThatNoSourceHas(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	s := store(t, Conda{}, site(t, nil), Build{})
	mustRefuse(t.Context(), t, s, "1.99.0", "no source has Kubernetes 1.99.0 (conda-forge: micromamba is not on PATH; release download: no such version")
	mustRefuse(t.Context(), t, s, "1.99.0", "--binaries DIR")
}

func TestNothingIsSaidUntilASourceHasTheVersion(t *testing.T) {
	useMicromamba(t)
	useModuleProxy(t)
	s := store(t, Conda{}, site(t, nil), Build{})
	var said []string
	say := func(line string) { said = append(said, line) }
	if _, err := s.Get(t.Context(), "1.99.0", say); !errors.Is(err, release.ErrUnavailable) || len(said) > 0 {
		t.Errorf("got %v, after %q", err, said)
	}
	if _, err := s.Get(t.Context(), served, say); err != nil || slices.Index(said, "Passing over conda-forge: no such version") != 0 {
		t.Errorf("got %v, after %q", err, said)
	}
}

func TestRunsAtOnceFetchOnce(t *testing.T) {
	var downloads atomic.Int32
	s := store(t, site(t, func(w http.ResponseWriter, _ *http.Request, program string) {
		downloads.Add(1)
		fmt.Fprint(w, program)
	}))
	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() {
			if _, err := s.Get(t.Context(), served, quiet); err != nil {
				t.Error(err)
			}
		})
	}
	runs.Wait()
	if got := downloads.Load(); got != 2 {
		t.Errorf("%d downloads, want one of each program", got)
	}
}

func TestLeftoversAreReplaced(t *testing.T) {
	s := store(t, site(t, nil))
	for _, dir := range []string{s.path(served), s.path(served) + ".partial/out"} {
		writeScript(t, filepath.Join(dir, APIServer), script("1.0.0"))
	}
	var said []string
	if _, err := s.Get(t.Context(), served, func(line string) { said = append(said, line) }); err != nil {
		t.Fatal(err)
	}
	if want := "Downloading kube-apiserver 1.33.4: 100%"; !slices.Contains(said, want) {
		t.Errorf("progress was %q, want %q in it", said, want)
	}
	s.Sources = nil
	mustGet(t, s, served)
}

func writeScript(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755)); err != nil {
		t.Fatal(err)
	}
}

// useMicromamba puts one on PATH whose package 1.33.2 is sound, and whose 1.32.1
// holds the same programs.
func useMicromamba(t *testing.T) {
	dir := t.TempDir()
	for _, program := range programs() {
		writeScript(t, filepath.Join(dir, "package", program), script("1.33.2"))
	}
	writeScript(t, filepath.Join(dir, "micromamba"), `#!/bin/sh
case "$*" in *"--override-channels --channel conda-forge") ;; *) exit 1 ;; esac
[ "$1" = search ] && exec echo '{"result": {"pkgs": [{"version": "1.32.1"}, {"version": "1.33.2"}]}}'
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2" && cp -R "${0%/*}/package" "$2/bin"
`)
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
}

func TestConda(t *testing.T) {
	useMicromamba(t)
	s := store(t, Conda{})
	mustGet(t, s, "1.33.2")
	mustRefuse(t.Context(), t, s, "1.33.3", "conda-forge: no such version")
	mustRefuse(t.Context(), t, s, "1.32.1", "it gave version 1.33.2")
}

func TestResolve(t *testing.T) {
	useMicromamba(t)
	s := store(t, Conda{}, site(t, nil))
	check := func(asked, want string) {
		t.Helper()
		query, _ := release.Parse(asked)
		if got, err := s.Resolve(t.Context(), query); got != want || (err == nil) != (want != "") {
			t.Errorf("%s gave %q, %v; want %q", asked, got, err, want)
		}
	}
	check("1.33", "1.33.2")
	check("latest", served)
	check("1.99", "")
	mustGet(t, s, served)
	check("1.33", served)

	s.Sources = nil
	check("1.33", served)
	check("v1.31.7", "1.31.7")
	check("latest", "")
}

func TestVersionIn(t *testing.T) {
	dir := t.TempDir()
	writeScript(t, filepath.Join(dir, APIServer), script("1.33.4+k3s1"))
	for text, want := range map[string]string{
		script("1.33.4"):                         "1.33.4<nil>",
		script("1.32.0"):                         "kube-apiserver is 1.33.4, but kube-controller-manager is 1.32.0",
		"#!/bin/sh\necho hello\n":                "names no Kubernetes release",
		"#!/bin/sh\necho bad luck >&2; exit 3\n": "bad luck: exit status 3",
	} {
		writeScript(t, filepath.Join(dir, ControllerManager), text)
		if got := fmt.Sprint(VersionIn(t.Context(), dir)); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
