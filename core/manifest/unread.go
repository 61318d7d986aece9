package manifest

import (
	"fmt"
	"reflect"

	"github.com/tenterhook/tenterhook/core/internal/collect"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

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

// noteUnread records as unchecked where the release is more, or less, than its files.
func (c *collector) noteUnread(snap *collect.Builder, files []File) {
	if resources := c.kustomizations.unread(files); len(resources) > 0 {
		c.unread["a kustomization's resource"] = resources
	}
	for kind, names := range c.unread {
		snap.Partial = true
		snap.NoteUnchecked(snapshot.Unchecked{
			What:   "what comes with " + kind + " " + prose.List(lists.Set(names)),
			Reason: "what it installs is not in the files; render that and pass it to -f, or diagnose the cluster",
		})
	}
	if unlisted := c.kustomizations.unlisted(c.objects); len(unlisted) > 0 {
		snap.NoteUnchecked(snapshot.Unchecked{
			What:   "the release without " + prose.List(unlisted),
			Reason: "the kustomization's resources leave that out; list it there, or pipe kubectl kustomize DIR to -f -",
		})
	}
}

// noteReplaced records as unchecked the copies of objects that a different one replaces.
// Within one file the order is meant; between files it may be only that of their names.
func noteReplaced(snap *collect.Builder, replaced []replacement) {
	byFiles := map[[2]string][]string{}
	for _, r := range replaced {
		if files := [2]string{r.old.source.File, r.by.source.File}; !reflect.DeepEqual(r.old.Object, r.by.Object) {
			byFiles[files] = append(byFiles[files], r.old.kind+" "+r.old.GetName())
		}
	}
	for files, names := range byFiles {
		note := snapshot.Unchecked{
			What:   fmt.Sprintf("%s in %s", prose.List(lists.Set(names)), files[0]),
			Reason: fmt.Sprintf("the different copy in %s stands; pass one release at a time to -f", files[1]),
		}
		if files[0] == files[1] {
			note.Reason, note.Skipped = "a different copy later in the file stands", true
		}
		snap.NoteUnchecked(note)
	}
}
