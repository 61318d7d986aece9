package replay

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// swapImage makes it a matter of the image when a backend serves, out of a Secret
// that it does not ask for, the certificate of a sibling whose image it runs. The
// two fixture images that each have a Secret built in play the two programs.
func (m *model) swapImage(f *backend.Facts) error {
	cert := f.ForeignCertificate()
	if cert == nil || f.Sibling(cert) == nil {
		return nil
	}
	w, container := f.SharedImage(f.Sibling(cert))
	s, sibling := m.standInFor(w), m.standInFor(f.Sibling(cert))
	if s == nil || sibling == nil || s.ownSecret != nil {
		return nil
	}
	theirs := sibling.programs[0].secret
	if theirs == nil || podspec.UsesSecret(&s.Template, theirs.Name) {
		return nil
	}
	s.image, sibling.image = server.NetIstioImage, server.NetIstioImage
	s.upgraded = s.Kind == "Deployment" && backend.OtherProgram(w, container) != nil
	s.programs[0].secret = s.facts.OpenSecret(theirs.Secret, nil)

	own := s.facts.SecretServing(nil)
	if own == nil {
		own = m.addSecret(s)
	}
	// Both images are given the same names for the two keys.
	s.ownSecret, own.CertKey, own.KeyKey = own.Secret, s.programs[0].secret.CertKey, s.programs[0].secret.KeyKey
	if own.Chain != nil && s.isOwn(own.Chain[0]) {
		fill(own, own.Chain)
		return nil
	}
	// The right program would have made its own, which a stand-in cannot.
	return m.issue(s, own, symptom.Match{})
}

func (m *model) standInFor(w *snapshot.Workload) *standIn {
	if i := slices.IndexFunc(m.standIns, func(s *standIn) bool { return w != nil && s.Namespace == w.Namespace && s.Key() == w.Key() }); i >= 0 {
		return m.standIns[i]
	}
	return nil
}
