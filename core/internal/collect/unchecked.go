package collect

import (
	"cmp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// Failed describes a check that ended in err. The verb, resource and namespace
// are the right that it takes.
func Failed(what string, err error, verb, resource, namespace string) snapshot.Unchecked {
	if !apierrors.IsForbidden(err) {
		return snapshot.Unchecked{What: what, Reason: prose.Clip(err.Error())}
	}
	scope := "cluster-wide"
	if namespace != "" {
		scope = "in " + namespace
	}
	return snapshot.Unchecked{What: what, Reason: "forbidden", Permission: verb + " " + resource + " " + scope}
}

// NoteUnchecked records, once, something that could not be looked at. It may be called
// from several goroutines.
func (s *Builder) NoteUnchecked(u snapshot.Unchecked) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, found := slices.BinarySearchFunc(s.Unchecked, u, func(a, b snapshot.Unchecked) int {
		return cmp.Or(cmp.Compare(a.What, b.What), cmp.Compare(a.Permission, b.Permission))
	})
	if !found {
		s.Unchecked = slices.Insert(s.Unchecked, i, u)
	}
}
