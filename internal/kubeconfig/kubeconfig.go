// Package kubeconfig hands a cluster's credentials to the user in a file, and
// never at the cost of a file that is theirs.
package kubeconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// maxSize is far above any file that [Write] makes.
const maxSize = 1 << 20

// Only returns a kubeconfig with one cluster, one user and their context, all under
// one name.
func Only(name string, cluster *api.Cluster, user *api.AuthInfo) api.Config {
	return api.Config{
		Clusters:       map[string]*api.Cluster{name: cluster},
		AuthInfos:      map[string]*api.AuthInfo{name: user},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
}

// Check returns an error unless path is free to write: absent, empty, or left by
// [Write].
func Check(path string) error {
	if isDefault(path) {
		return fmt.Errorf("%s is your own kubeconfig, which tenterhook never writes", path)
	}
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().IsRegular() && (info.Size() == 0 || info.Size() < maxSize && owner(path) != ""):
		return nil
	}
	return fmt.Errorf("%s exists and is not a kubeconfig that tenterhook wrote", path)
}

func isDefault(path string) bool {
	dir, err := os.Stat(filepath.Dir(path))
	home, homeErr := os.Stat(clientcmd.RecommendedConfigDir)
	return err == nil && homeErr == nil && os.SameFile(dir, home) && filepath.Base(path) == clientcmd.RecommendedFileName
}

// owner returns the cluster that a file was written for. It survives kubectl's
// rewriting of the file, but not the addition of anything else to it.
func owner(path string) string {
	config, err := clientcmd.LoadFromFile(path)
	if err != nil {
		return ""
	}
	name := config.CurrentContext
	if len(config.Clusters) != 1 || len(config.AuthInfos) != 1 || len(config.Contexts) != 1 ||
		config.Clusters[name] == nil || config.Clusters[name].Extensions[marker] == nil {
		return ""
	}
	return name
}

// marker is the kubeconfig extension that says who wrote the file.
const marker = "tenterhook"

// Write copies the current context of the file source to path, under the name of
// its cluster.
func Write(path, source, name string) error {
	if err := Check(path); err != nil {
		return err
	}
	from, err := clientcmd.LoadFromFile(source)
	if err != nil {
		return err
	}
	if err := api.MinifyConfig(from); err != nil {
		return fmt.Errorf("read %s: %w", source, err)
	}
	current := from.Contexts[from.CurrentContext]
	cluster := from.Clusters[current.Cluster]
	cluster.Extensions[marker] = &runtime.Unknown{Raw: []byte(`{"disposable":true}`)}
	data, err := clientcmd.Write(Only(name, cluster, from.AuthInfos[current.AuthInfo]))
	if err != nil {
		return err
	}
	// Unlike renameio.WriteFile, this does not keep an empty file's wider mode.
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // It does nothing after a success.
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// Remove deletes path if it still holds what [Write] put there for a cluster.
func Remove(path, name string) error {
	if owner(path) != name {
		return nil
	}
	return os.Remove(path)
}
