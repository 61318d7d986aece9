package backend

import (
	"crypto/x509"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// How strong a workload's claim to the Service is. Affinity breaks ties.
const (
	FitsService = 1000
	HoldsCert   = 2000
	ServesCert  = 3000
)

// Claim scores the signs that the Service is meant for a workload.
func (f *Facts) Claim(w *snapshot.Workload) int {
	pods := PodsOf(f.Namespace, w)
	affinity := f.Affinity(w)
	if slices.ContainsFunc(pods, f.AnswersToName) {
		return ServesCert + affinity
	}
	// Manifests often hold no certificate, and then any likeness has to do.
	weak := 0
	if f.Snapshot.InFiles {
		weak = affinity
	}
	if f.ServesAnother(w) {
		return weak
	}
	for _, pod := range pods {
		if slices.ContainsFunc(pod.Handshakes, func(h snapshot.Handshake) bool { return len(h.Chain) > 0 && f.ForHost(h.Chain[0]) }) {
			return HoldsCert + affinity
		}
	}
	forTLS := false
	for _, mount := range w.Template.Mounts {
		secret := f.Namespace.Secret(mount.Secret)
		if secret != nil && slices.ContainsFunc(CertificatesIn(secret), f.ForHost) {
			if f.mayServe(w, mount, secret) {
				return HoldsCert + affinity
			}
			continue
		}
		forTLS = forTLS || mount.Purpose >= snapshot.ForTLS && (secret == nil || !f.speaksAgainst(w, CertificatesIn(secret)))
	}
	target, _ := f.TargetPort()
	if w.Name == f.Service.Name || forTLS && podspec.HasPort(&w.Template, target) {
		return FitsService + affinity
	}
	return weak
}

// mayServe tells a workload that would serve the certificate in a Secret from one that
// only trusts it, or has been seen to run without it.
func (f *Facts) mayServe(w *snapshot.Workload, mount snapshot.Mount, secret *snapshot.Secret) bool {
	gets := lists.Find(secret.Entries, func(e snapshot.Entry) bool {
		return slices.ContainsFunc(e.Certs, f.ForHost) && (len(mount.Keys) == 0 || slices.Contains(mount.Keys, e.Key))
	})
	seen := slices.ContainsFunc(PodsOf(f.Namespace, w), func(pod *snapshot.Pod) bool { return pod.Ready && len(pod.Handshakes) > 0 })
	return gets != nil && (!seen || slices.Contains(f.Workloads, w))
}

// speaksAgainst reports whether the certificates that a workload mounts show it to
// have another job. One that the Service does not select needs the hooks' CA to
// vouch for it: any site has a certificate and a port 8443.
func (f *Facts) speaksAgainst(w *snapshot.Workload, certs snapshot.Certificates) bool {
	vouched := func(cert *x509.Certificate) bool { return SignaturePath(cert, certs, f.Hooks[0].CABundle.Certs) != nil }
	return f.ForAnotherService(certs) || len(certs) > 0 && !slices.Contains(f.Workloads, w) && !slices.ContainsFunc(certs, vouched)
}

// ServesAnother reports whether a workload is behind another hook's Service, and not
// behind this one.
func (f *Facts) ServesAnother(w *snapshot.Workload) bool {
	return !slices.Contains(f.Workloads, w) && slices.ContainsFunc(f.Namespace.Services, func(s *snapshot.Service) bool {
		return s != f.Service && Selects(s, w.PodLabels) && len(f.HooksOf(s)) > 0
	})
}

// Candidates lists the workloads that the Service may be meant for, likeliest first.
func (f *Facts) Candidates() []*snapshot.Workload {
	if f.Service == nil {
		return nil
	}
	claims := map[*snapshot.Workload]int{}
	workloads := lists.Filter(f.Namespace.Workloads, func(w *snapshot.Workload) bool {
		if w.Kind != "Job" {
			claims[w] = f.Claim(w)
		}
		return claims[w] > 0
	})
	slices.SortStableFunc(workloads, func(a, b *snapshot.Workload) int { return claims[b] - claims[a] })
	return workloads
}

// Intended is the one workload that the Service is meant for, or nil.
func (f *Facts) Intended() *snapshot.Workload {
	// A backend that answers to its name throughout has nothing to look for.
	if f.AllAnswerToName() {
		return nil
	}
	workloads := f.Candidates()
	if len(workloads) == 0 || len(workloads) > 1 && f.Claim(workloads[0]) == f.Claim(workloads[1]) {
		return nil
	}
	if f.Service.Absent && f.Claim(workloads[0]) < HoldsCert {
		return nil
	}
	return workloads[0]
}

// SameName is the affinity of a workload that has its Service's name.
const SameName = 8

// Affinity scores the signs, short of a certificate, that the backend's Service
// was written for a workload.
func (b *Backend) Affinity(workload *snapshot.Workload) int {
	score := b.Namesake(workload)
	if port, ok := b.TargetPort(); ok && podspec.HasPort(&workload.Template, port) {
		score += 2
	}
	for key, value := range b.Service.Selector {
		if workload.PodLabels[key] == value {
			score++
		}
	}
	if release := ReleaseName(b.Service.Meta); release != "" && release == ReleaseName(workload.Meta) {
		score++
	}
	return score
}

// Namesake scores how far a workload is named like the backend's Service.
func (b *Backend) Namesake(workload *snapshot.Workload) int {
	switch stem := strings.TrimSuffix(strings.TrimSuffix(b.Service.Name, "-service"), "-svc"); {
	case workload.Name == b.Service.Name:
		return SameName
	case strings.HasPrefix(workload.Name, stem) || strings.HasPrefix(stem, workload.Name):
		return 2
	}
	return 0
}
