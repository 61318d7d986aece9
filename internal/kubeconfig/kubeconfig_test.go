package kubeconfig_test

import (
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/tenterhook/tenterhook/internal/kubeconfig"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// edit rewrites a file as kubectl config does.
func edit(t *testing.T, path string, change func(*api.Config)) {
	config, err := clientcmd.LoadFromFile(path)
	must(t, err)
	change(config)
	must(t, clientcmd.WriteToFile(*config, path))
}

func TestAFileIsOursUntilTheUserAddsToIt(t *testing.T) {
	source, path := filepath.Join(t.TempDir(), "source"), filepath.Join(t.TempDir(), "k")
	must(t, clientcmd.WriteToFile(api.Config{
		Clusters:       map[string]*api.Cluster{"c": {Server: "https://cluster.invalid"}},
		AuthInfos:      map[string]*api.AuthInfo{"c": {Token: "t"}},
		Contexts:       map[string]*api.Context{"c": {Cluster: "c", AuthInfo: "c"}},
		CurrentContext: "c",
	}, source))
	if kubeconfig.Write(source, source, "first") == nil {
		t.Error("wrote over a kubeconfig that only looks like ours")
	}

	must(t, os.WriteFile(path, nil, 0o644)) // as from mktemp
	must(t, kubeconfig.Write(path, source, "first"))
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
	edit(t, path, func(c *api.Config) { c.Contexts["first"].Namespace = "ops" })
	must(t, kubeconfig.Write(path, source, "second"))
	must(t, kubeconfig.Remove(path, "first"))
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("one cluster removed another's file: %v", err)
	}

	edit(t, path, func(c *api.Config) { c.AuthInfos["mine"] = &api.AuthInfo{Token: "precious"} })
	if kubeconfig.Write(path, source, "third") == nil {
		t.Error("wrote over the user's addition")
	}
	must(t, kubeconfig.Remove(path, "second"))
	if _, err := os.Stat(path); err != nil {
		t.Errorf("removed the user's addition: %v", err)
	}
}
