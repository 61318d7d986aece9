package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

// The two causes here look the same from outside: the backend's own pods serve
// the certificate of a sibling.

// borrowed reports whether the backend's own spec asks for a Secret that holds
// another's certificate.
func (q *input) borrowed() bool {
	s := q.Secret
	return s != nil && s.Chain != nil && !q.ForHost(s.Chain[0]) && q.Sibling(s.Chain[0]) != nil &&
		(s.Mount != nil || slices.Contains(q.Spec().Mentions, s.Name))
}

// sharedMount names a certificate Secret that could not be read, and that both the
// backend and a sibling mount.
func (q *input) sharedMount(sibling *snapshot.Workload) string {
	if spec := q.Spec(); spec != nil && sibling != nil {
		for _, mount := range spec.Mounts {
			if mount.Purpose >= snapshot.ForTLS && q.Namespace.Secret(mount.Secret) == nil && sibling.Template.Mount(mount.Secret) != nil {
				return mount.Secret
			}
		}
	}
	return ""
}
