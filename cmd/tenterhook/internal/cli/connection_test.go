package cli

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/clientcmd"
)

// kubeconfigFor returns a file with one user, for a server that takes one token.
func kubeconfigFor(t *testing.T, user, token string, handle http.HandlerFunc) string {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer "+token:
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path != "/version":
			handle(w, r)
		}
	}))
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "config")
	NewWithT(t).Expect(os.WriteFile(path, fmt.Appendf(nil, `
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}]
users: [{name: u, user: %s}]`, server.URL, user), 0o600)).To(Succeed())
	return path
}

func connectionTo(path string) *connection {
	return &connection{rules: &clientcmd.ClientConfigLoadingRules{ExplicitPath: path}}
}

// plugin is a user whose credential plugin runs a shell command first.
func plugin(first string) string {
	script := first + `; echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "good"}}'`
	return fmt.Sprintf("{exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: sh, args: [-c, %q]}}", script)
}

func TestCredentialPluginRunsOnceAndBeforeAnyTimeLimit(t *testing.T) {
	g, runs := NewWithT(t), filepath.Join(t.TempDir(), "runs")
	conn := connectionTo(kubeconfigFor(t, plugin("echo run >> '"+runs+"'"), "good", http.NotFound))

	g.Expect(conn.logIn(t.Context())).Error().NotTo(HaveOccurred())
	g.Expect(os.ReadFile(runs)).To(BeEquivalentTo("run\n"))
	g.Expect(conn.connect(t.Context())).Error().NotTo(HaveOccurred())
	g.Expect(os.ReadFile(runs)).To(BeEquivalentTo("run\n"))
}

func TestLoginCanBeInterrupted(t *testing.T) {
	g, browser := NewWithT(t), filepath.Join(t.TempDir(), "browser")
	g.Expect(syscall.Mkfifo(browser, 0o600)).To(Succeed())
	conn := connectionTo(kubeconfigFor(t, plugin("cat '"+browser+"'"), "good", http.NotFound))
	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		// This opens once the plugin waits, and it waits until the test is over.
		if open, err := os.OpenFile(browser, os.O_WRONLY, 0); err == nil {
			defer open.Close()
		}
		interrupt()
		<-t.Context().Done()
	}()

	g.Expect(conn.connect(ctx)).Error().To(MatchError(context.Canceled))
}

func TestOIDCTokenIsRefreshedAndSaved(t *testing.T) {
	g := NewWithT(t)
	jwt := func(expiry int) string {
		return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp": %d}`, expiry)) + ".e30"
	}
	fresh := jwt(1 << 33)
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]string{
			"token_endpoint": "http://" + r.Host + "/token", "access_token": "any", "id_token": fresh, "refresh_token": "second",
		})
	}))
	defer issuer.Close()
	user := fmt.Sprintf("{auth-provider: {name: oidc, config: {idp-issuer-url: %q, client-id: a, id-token: %s, refresh-token: first}}}", issuer.URL, jwt(1))
	path := kubeconfigFor(t, user, fresh, http.NotFound)

	g.Expect(connectionTo(path).connect(t.Context())).Error().NotTo(HaveOccurred())
	g.Expect(os.ReadFile(path)).To(And(ContainSubstring(fresh), ContainSubstring("refresh-token: second")))
}

func TestFixSaysThatTheAPIServerIsSilentAndEndsAtItsTimeout(t *testing.T) {
	for name, c := range map[string]struct {
		handle http.HandlerFunc
		want   string
	}{
		"hangs": {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, "(?s)^waiting for the API server.*the time ran out; no change stands"},
		"drops": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "(?s)^no answer from the API server.*no change stands"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			var said strings.Builder
			args := []string{"fix", "--yes", "--timeout=8s", "--kubeconfig", kubeconfigFor(t, "{token: good}", "good", c.handle)}

			g.Expect(Run(t.Context(), Streams{Out: &said, ErrOut: &said}, args)).To(Equal(2))
			g.Expect(said.String()).To(MatchRegexp(c.want))
		})
	}
}
