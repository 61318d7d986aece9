package replay

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// chooseSecret gives a program the Secret that its certificate came from.
func (m *model) chooseSecret(s *standIn, p *program, served snapshot.Certificates) {
	secret := s.facts.SecretServing(served)
	// Only the main program reads a Secret through the API, or has loaded an earlier certificate.
	if secret != nil && (p == s.programs[0] || secret.Mount != nil && secret.Holds(served)) {
		p.secret = secret
	}
	switch {
	case p.secret == nil && len(served) > 0:
		p.secret = m.addSecret(s)
		fill(p.secret, served)
	case p.secret != nil && secret.Split:
		fill(secret, secret.Chain)
		if len(secret.Mount.Keys) > 0 {
			secret.Mount.Keys = append(secret.Mount.Keys, secret.KeyKey)
		}
		m.gap("%s keeps its private key apart from Secret %s, where its stand-in has it", s, secret.Name)
	}
}

// addSecret makes up an empty Secret for a program that makes its own certificate, or
// whose Secret could not be read.
func (m *model) addSecret(s *standIn) *backend.ServingSecret {
	n := s.facts.Namespace
	mount := snapshot.Mount{Secret: s.Name + "-stand-in", Volume: fmt.Sprintf("stand-in-%d", len(n.Secrets))}
	for n.Secret(mount.Secret) != nil {
		mount.Secret += "-2"
	}
	if unread := lists.Filter(s.Template.Mounts, func(m snapshot.Mount) bool { return m.Purpose >= snapshot.ForTLS && n.Secret(m.Secret) == nil }); len(unread) > 0 {
		mount = unread[0]
	} else if slices.ContainsFunc(s.hooks, m.suspected) {
		m.gap("no Secret in the bundle has the certificate of %s, so its stand-in gets a new one, %s", s, mount.Secret)
	}
	return s.facts.OpenSecret(lists.Insert(&n.Secrets, &snapshot.Secret{Meta: snapshot.Meta{Namespace: n.Name, Name: mount.Secret}}), &mount)
}

// holding returns a Secret as it must have been when a pod loaded a chain. For no
// chain, that is absent.
func holding(secret *backend.ServingSecret, chain snapshot.Certificates) *snapshot.Secret {
	then := &snapshot.Secret{Meta: secret.Meta, Type: secret.Type, Absent: chain == nil}
	if then.Absent {
		return then
	}
	cert, key := snapshot.Entry{Key: secret.CertKey, Certs: chain}, snapshot.Entry{Key: secret.KeyKey, PublicKey: backend.DigestKey(chain[0].PublicKey)}
	if cert.Key == key.Key {
		cert.PublicKey = key.PublicKey
	}
	entries := append([]snapshot.Entry{cert, key}, secret.Entries...)
	if secret.Mount != nil {
		entries = append(entries, lists.Map(secret.Mount.Keys, func(key string) snapshot.Entry { return snapshot.Entry{Key: key} })...)
	}
	for _, entry := range entries {
		if then.Entry(entry.Key) == nil {
			then.Entries = append(then.Entries, entry)
		}
	}
	return then
}

// fill makes a Secret hold a chain for good.
func fill(secret *backend.ServingSecret, chain snapshot.Certificates) {
	secret.Entries, secret.Absent, secret.Chain = holding(secret, chain).Entries, false, chain
}

// issue fills a Secret with a certificate that was never seen. It is sound,
// and its CA joins the caBundles, except as the API server's error says.
func (m *model) issue(s *standIn, secret *backend.ServingSecret, said symptom.Match) error {
	hosts := []string{s.Name}
	for _, service := range s.services {
		hosts = append(hosts, pki.ServiceNames(service.Namespace, service.Name)...)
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
	fill(secret, snapshot.Certificates{leaf.Cert})
	if slices.ContainsFunc(s.hooks, m.suspected) {
		m.gap("the bundle has no certificate of the program that %s should run, so one is made up", s)
	}
	if said.Symptom != symptom.UnknownAuthority && said.Symptom != symptom.UnparsableBundle {
		for _, hook := range s.hooks {
			hook.CABundle = snapshot.Bundle{Certs: append(slices.Clip(hook.CABundle.Certs), ca.Cert)}
		}
	}
	return nil
}

func secretObject(secret *snapshot.Secret, certs *reissuer) (*corev1.Secret, error) {
	object := &corev1.Secret{ObjectMeta: metaOf(secret.Meta), Data: map[string][]byte{}, Type: corev1.SecretTypeOpaque}
	// Other types ask controllers to put something there, such as a token.
	if secret.Type == corev1.SecretTypeTLS {
		object.Type = secret.Type
	}
	if secret.Immutable {
		object.Immutable = new(true)
	}
	for _, entry := range secret.Entries {
		data, err := certs.certPEM(entry.Certs)
		if err != nil {
			return nil, err
		}
		if entry.PublicKey != "" {
			private, err := certs.keyPEM(entry.PublicKey)
			if err != nil {
				return nil, err
			}
			data = append(data, private...)
		}
		if len(data) == 0 && !entry.Empty {
			data = []byte("not captured")
		}
		object.Data[entry.Key] = append([]byte{}, data...)
	}
	return object, nil
}
