package kind

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/kind/pkg/apis/config/defaults"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/internal/release"
)

const stockRepository = "kindest/node"

// published is what "latest" and a bare minor choose from. kind publishes node
// images for only some patch releases, so Kubernetes' own list would not do.
var published = []string{"1.30.13", "1.31.14", "1.32.11", "1.33.7", "1.34.3", "1.35.8", "1.36.4", tagOf(defaults.Image)}

// Resolve implements [harness.Backend]. A node image that was chosen holds one
// version: that is then the default, and to ask for another is an error.
func (b Backend) Resolve(ctx context.Context, version string) (string, error) {
	config, err := b.definition()
	if err != nil {
		return "", err
	}
	image := controlPlaneImage(config)
	fallback := harness.DefaultKubernetes
	if image != "" {
		fallback = "latest"
	}
	query, err := release.Parse(cmp.Or(version, fallback))
	if err != nil {
		return "", err
	}
	if image == "" {
		if resolved := cmp.Or(query.Exact, query.Newest(published)); resolved != "" {
			return resolved, nil
		}
		return "", fmt.Errorf("no node image is known for Kubernetes %s; give a whole version, or name an image with --kind-image", query)
	}

	held, err := versionOf(ctx, image)
	if err != nil {
		return "", err
	}
	if !query.Allows(held.Exact) {
		return "", wrongVersion(image, held.Exact, query.String())
	}
	return held.Exact, nil
}

func wrongVersion(image, held, asked string) error {
	return fmt.Errorf("node image %s holds Kubernetes %s, not %s; ask for that version, or name another image with --kind-image", image, held, asked)
}

func controlPlaneImage(config *v1alpha4.Cluster) string {
	return config.Nodes[slices.IndexFunc(config.Nodes, isControlPlane)].Image
}

// versionOf trusts a tag that is a version, since starting the cluster checks it
// against the API server. Otherwise it looks inside the image.
func versionOf(ctx context.Context, image string) (release.Query, error) {
	tag := tagOf(image)
	if tagged, err := release.Parse(tag); err == nil && tagged.Exact != "" && strings.HasPrefix(tag, "v1.") {
		return tagged, nil
	}
	if _, err := engineArchitecture(ctx); err != nil {
		return release.Query{}, err
	}
	if err := pullIfAbsent(ctx, image, func(string) {}); err != nil {
		return release.Query{}, err
	}
	// Cut short, this could leave its container behind.
	text, err := docker(context.WithoutCancel(ctx), "run", "--rm", "--network=none", "--entrypoint=cat", "--", image, "/kind/version")
	if err != nil {
		return release.Query{}, fmt.Errorf("%s is not a kind node image: %w", image, err)
	}
	held, err := parseBuild(text)
	if err != nil || held.Exact == "" {
		return release.Query{}, fmt.Errorf("%s is not a kind node image: its /kind/version holds %q", image, text)
	}
	return held, nil
}

// parseBuild reads a version as Kubernetes stamps it. A build from source, such
// as v1.38.0-alpha.1.52+3f2a9c1, counts as the release that it follows.
func parseBuild(stamp string) (release.Query, error) {
	stamp, _, _ = strings.Cut(stamp, "+")
	if parts := strings.Split(stamp, "."); len(parts) > 4 {
		stamp = strings.Join(parts[:4], ".")
	}
	if query, err := release.Parse(stamp); err == nil {
		return query, nil
	}
	stamp, _, _ = strings.Cut(stamp, "-")
	return release.Parse(stamp)
}

func tagOf(image string) string {
	image, _, _ = strings.Cut(image, "@")
	_, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	return tag
}
