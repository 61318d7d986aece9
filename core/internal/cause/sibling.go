package cause

import (
	"crypto/x509"
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

// The two causes here look the same from outside: the backend's own pods serve
// the certificate of a sibling.

// sibling returns the workload behind another Service that a certificate is for.
func (q *input) sibling(cert *x509.Certificate) *snapshot.Workload {
	for _, service := range q.Namespace.Services {
		if service == q.Service || cert.VerifyHostname(service.Ref(0).Host()) != nil {
			continue
		}
		for _, w := range q.Namespace.Behind(service) {
			if !slices.Contains(q.Workloads, w) {
				return w
			}
		}
	}
	return nil
}

// borrowed reports whether the backend's own spec asks for a Secret that holds
// another's certificate.
func (q *input) borrowed() bool {
	s := q.Secret
	return s != nil && s.Chain != nil && !q.ForHost(s.Chain[0]) && q.sibling(s.Chain[0]) != nil &&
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
