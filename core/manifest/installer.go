package manifest

import (
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/internal/collect"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

const kustomize = "kustomize.config.k8s.io"

// installers are the kinds, by API group, that have a controller install objects which
// are not written out.
var installers = map[string][]string{
	"helm.toolkit.fluxcd.io":          {"HelmRelease"},
	"kustomize.toolkit.fluxcd.io":     {"Kustomization"},
	"argoproj.io":                     {"Application", "ApplicationSet"},
	"helm.cattle.io":                  {"HelmChart"},
	"fleet.cattle.io":                 {"GitRepo", "Bundle", "HelmOp"},
	olmGroup:                          {"Subscription"},
	"olm.operatorframework.io":        {"ClusterExtension"},
	"kappctrl.k14s.io":                {"App"},
	"packaging.carvel.dev":            {"PackageInstall"},
	"helm.crossplane.io":              {"Release"},
	"kubernetes.crossplane.io":        {"Object"},
	"pkg.crossplane.io":               {"Provider", "Configuration"},
	"addons.cluster.x-k8s.io":         {"HelmChartProxy", "ClusterResourceSet"},
	"work.open-cluster-management.io": {"ManifestWork"},
	"template.openshift.io":           {"Template"},
}

var remote = regexp.MustCompile(`://|^git@|^[\w-]+(\.[\w-]+)+/`)

// installs reports whether an object stands for others, which may well be hooks.
func installs(kind schema.GroupKind, node *yaml.Node) bool {
	if kind.Group != kustomize {
		return slices.Contains(installers[kind.Group], kind.Kind)
	}
	return slices.ContainsFunc([]string{"resources", "components", "bases"}, func(key string) bool {
		list := find(node, key)
		return list != nil && slices.ContainsFunc(list.Content, func(item *yaml.Node) bool { return remote.MatchString(item.Value) })
	})
}

// noteUnread records the names of such objects, by their kind, as unchecked.
func noteUnread(snap *collect.Builder, unread map[string][]string) {
	for kind, names := range unread {
		snap.NoteUnchecked(snapshot.Unchecked{
			What:   "any hooks that come with " + kind + " " + prose.List(lists.Set(names)),
			Reason: "what it installs is not in the files; render that and pass it to -f, or diagnose the cluster",
		})
	}
}
