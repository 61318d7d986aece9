package manifest

import (
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenterhook/tenterhook/internal/lists"
)

// A kustomization is not built. Its list of resources is only compared with the files.

const kustomize = "kustomize.config.k8s.io"

var remote = regexp.MustCompile(`://|^git@|^[\w-]+(\.[\w-]+)+/`)

// kustomizations holds what each lists, by its directory.
type kustomizations map[string][]string

func (d *document) isKustomization(apiVersion string) bool {
	return strings.HasPrefix(apiVersion, kustomize+"/") || strings.HasPrefix(strings.ToLower(path.Base(d.file)), "kustomization.")
}

func (k kustomizations) add(file string, node *yaml.Node) {
	dir := filepath.Dir(absolute(file))
	for _, key := range []string{"resources", "components", "bases"} {
		if list := find(node, key); list != nil {
			k[dir] = append(k[dir], lists.Map(list.Content, textOf)...)
		}
	}
}

// unread lists the resources that are not among the files. A URL may hold a
// password, so none is quoted.
func (k kustomizations) unread(files []File) (resources []string) {
	read := map[string]bool{}
	for _, file := range files {
		name := absolute(file.Name)
		read[name], read[filepath.Dir(name)] = true, true
	}
	for dir, listed := range k {
		for _, resource := range lists.Filter(listed, func(r string) bool { return !read[filepath.Join(dir, r)] }) {
			if remote.MatchString(resource) {
				resource = "at a URL"
			}
			resources = append(resources, resource)
		}
	}
	return resources
}

// unlisted returns the files of objects that lie below a kustomization, which leaves them out.
func (k kustomizations) unlisted(objects []object) []string {
	reached := map[string]bool{}
	var reach func(name string)
	reach = func(name string) {
		if !reached[name] {
			reached[name] = true
			for _, resource := range k[name] {
				reach(filepath.Join(name, resource))
			}
		}
	}
	for dir := range k {
		if !k.covers(dir) {
			reach(dir)
		}
	}
	return slices.DeleteFunc(lists.Set(lists.Map(objects, func(o object) string { return o.source.File })), func(file string) bool {
		return file == stdinName || reached[absolute(file)] || !k.covers(absolute(file))
	})
}

// covers reports whether a directory above a path has a kustomization.
func (k kustomizations) covers(name string) bool {
	dir := filepath.Dir(name)
	_, found := k[dir]
	return dir != name && (found || k.covers(dir))
}

func absolute(name string) string {
	if whole, err := filepath.Abs(name); err == nil {
		return whole
	}
	return filepath.Clean(name)
}
