package kind

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	kindconfigs "github.com/tenterhook/tenterhook/kind-configs"
)

const (
	definitionVersion = "kind.x-k8s.io/v1alpha4"
	maxDefinitionSize = 1 << 20
)

// loadDefinition reads a cluster definition, or the embedded one for "". Nodes
// that name no image are left without one.
func loadDefinition(path string) (*v1alpha4.Cluster, error) {
	if path == "" {
		return parseDefinition(strings.NewReader(kindconfigs.Default))
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the kind config: %w", err)
	}
	defer file.Close()
	config, err := parseDefinition(file)
	if err != nil {
		return nil, fmt.Errorf("kind config %s: %w", path, err)
	}
	return config, nil
}

func parseDefinition(r io.Reader) (*v1alpha4.Cluster, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxDefinitionSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxDefinitionSize {
		return nil, errors.New("it is larger than 1 MiB")
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	config, err := nextDocument(decoder)
	switch {
	case errors.Is(err, io.EOF):
		return nil, errors.New("it is empty")
	case config != nil && (config.Kind != "Cluster" || config.APIVersion != definitionVersion):
		return nil, fmt.Errorf("it must have \"kind: Cluster\" and \"apiVersion: %s\"", definitionVersion)
	case err != nil:
		return nil, errors.New(strings.Join(strings.Fields(err.Error()), " "))
	}
	if _, err := nextDocument(decoder); !errors.Is(err, io.EOF) {
		return nil, errors.New("it has more than one document; put patches under kubeadmConfigPatches")
	}

	if len(config.Nodes) == 0 {
		config.Nodes = []v1alpha4.Node{{}}
	}
	for i := range config.Nodes {
		config.Nodes[i].Role = cmp.Or(config.Nodes[i].Role, v1alpha4.ControlPlaneRole)
	}
	if !slices.ContainsFunc(config.Nodes, isControlPlane) {
		return nil, errors.New("it has no control-plane node")
	}
	return config, nil
}

// nextDocument passes over empty ones.
func nextDocument(decoder *yaml.Decoder) (config *v1alpha4.Cluster, err error) {
	for config == nil && err == nil {
		err = decoder.Decode(&config)
	}
	return config, err
}

func isControlPlane(node v1alpha4.Node) bool { return node.Role == v1alpha4.ControlPlaneRole }

// complete fills in what a definition cannot say for every version and scenario.
func complete(config *v1alpha4.Cluster, version string, apiServerFlags map[string]string) error {
	for i := range config.Nodes {
		config.Nodes[i].Image = cmp.Or(config.Nodes[i].Image, stockRepository+":v"+version)
	}
	v1alpha4.SetDefaultsCluster(config)

	// First, so that the definition's own patches have the last word.
	config.KubeadmConfigPatches = slices.Insert(config.KubeadmConfigPatches, 0, kubeletPatches(version)...)
	if len(apiServerFlags) == 0 {
		return nil
	}
	// With no apiVersion, kind converts this to the form that the release reads.
	patch, err := json.Marshal(map[string]any{
		"kind": "ClusterConfiguration", "apiServer": map[string]any{"extraArgs": apiServerFlags},
	})
	config.KubeadmConfigPatches = append(config.KubeadmConfigPatches, string(patch))
	return err
}

// kubeletPatches holds the settings that older kubelets refuse to start with.
func kubeletPatches(version string) []string {
	const (
		kubelet      = "kind: KubeletConfiguration\n"
		shortBackOff = "crashLoopBackOff: {maxContainerRestartPeriod: 5s}\n"
	)
	switch minor := utilversion.MustParseSemantic(version).Minor(); {
	case minor >= 35:
		return []string{kubelet + shortBackOff + "failCgroupV1: false\n"}
	case minor >= 32:
		return []string{kubelet + shortBackOff + "featureGates: {KubeletCrashLoopBackOffMax: true}\n"}
	}
	return nil
}
