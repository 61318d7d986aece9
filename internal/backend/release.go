package backend

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

// HelmRelease is the release that installed an object, as NAMESPACE/NAME, or "".
func HelmRelease(m snapshot.Meta) string {
	if name := m.Annotations[snapshot.HelmRelease]; name != "" {
		return cmp.Or(m.Annotations[snapshot.HelmNamespace], m.Namespace) + "/" + name
	}
	return ""
}

// ReleaseName is the name of the Helm release or application that installed an object,
// if it says.
func ReleaseName(m snapshot.Meta) string {
	return cmp.Or(m.Annotations[snapshot.HelmRelease], m.Labels["app.kubernetes.io/instance"], m.Labels["release"])
}

// Installing returns the Helm release of the backend that is in the middle of an
// operation, as NAMESPACE/NAME, or "".
func (f *Facts) Installing() string {
	var objects []snapshot.Meta
	if f.Service != nil {
		objects = append(objects, f.Service.Meta)
	}
	for _, hook := range f.Hooks {
		objects = append(objects, hook.Meta)
	}
	for _, object := range objects {
		if release := HelmRelease(object); f.Snapshot.Installs[release] != "" {
			return release
		}
	}
	return ""
}

// SameRelease reports whether a Service is shown to have been installed with every
// one of the hooks.
func (f *Facts) SameRelease(service *snapshot.Service) bool {
	application := func(m snapshot.Meta) string {
		name, _, _ := strings.Cut(m.Annotations[snapshot.ArgoTracking], ":")
		return name
	}
	return !slices.ContainsFunc(f.Hooks, func(h *snapshot.Hook) bool {
		// The surest mark that both have decides.
		for _, mark := range []func(snapshot.Meta) string{HelmRelease, application, ReleaseName} {
			if ours, theirs := mark(h.Meta), mark(service.Meta); ours != "" && theirs != "" {
				return ours != theirs
			}
		}
		// Or the registration itself sends its other hooks there.
		return !slices.ContainsFunc(f.HooksOf(service), func(other *snapshot.Hook) bool { return other.Kind == h.Kind && other.Object == h.Object })
	})
}
