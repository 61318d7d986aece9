package replay

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// provide fills a source with a certificate that was never seen. It is sound,
// and its CA joins the caBundles, except as the API server's error says.
func (m *model) provide(s *standIn, src *source, said symptom.Match) error {
	hosts := []string{s.Name}
	for _, service := range s.namespace.Services {
		if backend.Selects(service, s.PodLabels) {
			hosts = append(hosts, pki.ServiceNames(service.Namespace, service.Name)...)
		}
	}
	const day = 24 * time.Hour
	authority, template := pki.Authority("stand-in CA"), pki.Server(hosts...)
	authority.NotBefore, authority.NotAfter = m.snap.Taken.Add(-pki.Lifetime), m.snap.Taken.Add(pki.Lifetime)
	from, to := -day, pki.Lifetime
	switch {
	case said.Symptom == symptom.WrongName:
		template = pki.Server(said.Names...)
	case said.Symptom == symptom.CommonNameOnly:
		template = pki.Server(backend.HostOf(s.hooks[0]))
		template.DNSNames = nil
	case said.Symptom == symptom.UnusableCert:
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	case slices.Contains(said.Clues, symptom.TooEarly):
		from = day
	case said.Symptom == symptom.OutsideValidity:
		from, to = -2*day, -day
	}
	template.NotBefore, template.NotAfter = m.snap.Taken.Add(from), m.snap.Taken.Add(to)

	ca, err := pki.Issue(authority, nil)
	if err != nil {
		return err
	}
	leaf, err := pki.Issue(template, ca)
	if err != nil {
		return fmt.Errorf("make up a certificate for %s: %w", s, err)
	}
	src.fill(snapshot.Certificates{leaf.Cert})
	if m.findingOf(s.hooks...).Cause != "" {
		m.gap("the bundle has no certificate of the program that %s should run, so one is made up", s)
	}
	if said.Symptom != symptom.UnknownAuthority && said.Symptom != symptom.UnparsableBundle {
		for _, hook := range s.hooks {
			hook.CABundle = snapshot.Bundle{Certs: append(slices.Clip(hook.CABundle.Certs), ca.Cert)}
		}
	}
	return nil
}

// modelSwap makes it a matter of the image when a workload serves, out of a Secret
// that it does not mount, the certificate of a sibling whose image it runs. The
// two fixture images that each have a Secret built in play the two programs.
func (m *model) modelSwap(s *standIn) error {
	src := s.programs[0].source
	if src == nil || src.mount != nil || src.chain() == nil || m.forItself(s, src.chain()[0]) || len(s.hooks) == 0 {
		return nil
	}
	i := slices.IndexFunc(m.standIns, func(other *standIn) bool {
		return other != s && other.namespace == s.namespace && m.forItself(other, src.chain()[0]) && sameImage(s, other)
	})
	if i < 0 {
		return nil
	}
	s.image = server.NetIstioImage
	if sibling := m.standIns[i]; sibling.programs[0].source != nil {
		sibling.image = server.NetIstioImage
	}
	s.upgraded = s.Kind == "Deployment" && slices.ContainsFunc(s.Revisions, func(r snapshot.Revision) bool {
		earlier := r.Images[s.container.Name]
		return earlier != "" && repository(earlier) != repository(s.container.Image)
	})

	secrets := m.secretsOf(s.Namespace)
	for _, match := range []func(*secret) bool{
		func(c *secret) bool {
			return c.holds(func(cert *x509.Certificate) bool { return m.forItself(s, cert) })
		},
		func(c *secret) bool {
			return strings.HasPrefix(c.Name, s.hooks[0].Service.Name+"-") && !c.holds(func(*x509.Certificate) bool { return true })
		},
	} {
		if i := slices.IndexFunc(secrets, match); i >= 0 && s.ownSecret == nil {
			s.ownSecret = secrets[i]
		}
	}
	if s.ownSecret == nil {
		s.ownSecret = m.addSecret(s.Namespace, s.Name+"-stand-in")
	}
	// Both images are given the same names for the two keys.
	own := &source{secret: s.ownSecret, certKey: src.certKey, keyKey: src.keyKey}
	if chain := sourceIn(s.ownSecret, nil, nil).chain(); chain != nil {
		own.fill(chain)
		return nil
	}
	// The right program would have made its own, which a stand-in cannot.
	return m.provide(s, own, symptom.Match{})
}

func sameImage(s, sibling *standIn) bool {
	digests := func(of *standIn) (all []string) {
		for _, pod := range of.pods {
			for _, status := range pod.Statuses {
				if status.Name == of.container.Name && status.ImageID != "" {
					all = append(all, status.ImageID[strings.LastIndex(status.ImageID, "@")+1:])
				}
			}
		}
		return all
	}
	return podspec.Runs(&sibling.Template, s.container.Image) ||
		slices.ContainsFunc(digests(s), func(digest string) bool { return slices.Contains(digests(sibling), digest) })
}

// repository is an image without its tag or digest.
func repository(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndex(image, ":"); colon > strings.LastIndex(image, "/") {
		return image[:colon]
	}
	return image
}
