package cause

import (
	"crypto/x509"
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/podspec"
	"github.com/tenterhook/tenterhook/internal/prose"
)

const reissueRepair = "Has the certificate reissued, fills the caBundle and restarts the pods. Where others use its Secret, the workload gets one of its own."

// leaf is the certificate to judge, or nil.
func (in *input) leaf() *x509.Certificate {
	if in.Chain == nil || !in.Verified() {
		return nil
	}
	return in.Chain[0]
}

// replaceCertificate completes a finding about a certificate that has to be replaced.
func (in *input) replaceCertificate(f *Finding) *Finding {
	if pod, event := in.Event(symptom.PeerRejectedCert); event != nil {
		f.because("pod %s logs: %s", pod.Name, event.Text)
	}
	return in.reissue(in.warnIfLatent(f))
}

// reissue plans a new certificate, or says where the manifests ask for the present one.
func (in *input) reissue(f *Finding) *Finding {
	if !in.Snapshot.InFiles {
		return f.repairedBy(in.remedy.Reissue())
	}
	s := in.Secret
	switch f.at(s.Source).given(in.ChainCertainty); {
	case in.Certificate() != nil:
		return f.orEdit("add %s to the dnsNames of %s", in.Host, s.Owner)
	case s.Expected:
		return f.orEdit("ask for the Secret on Service %s, with the annotation %s", in.Service.Name, snapshot.OpenShiftSecret)
	case backend.Unissued(in.Chain):
		return f.at(in.Job().Source).orEdit("add %s to the hosts in the arguments of %s", in.Host, in.Job())
	case in.Provider().Certainty > backend.Unknown:
		f.because("%s may have the right to replace it", in.Provider().Name)
	}
	return f.orEdit("ship a new serving certificate for %s, or have one issued at install time", in.Host)
}

// orGrant adds the rights for want of which a workload of the manifests cannot provide the Secret.
func (in *input) orGrant(f *Finding) *Finding {
	w, objects := in.LackingRights()
	if len(objects) == 0 {
		return f
	}
	account := w.Namespace + "/" + w.Template.ServiceAccount
	return f.because("no role and binding let service account %s write %s", account, prose.List(objects)).
		orEdit("if %s is to make the certificate, give service account %s that right; if not, %s", w, account, f.edit)
}

// byErrorAlone is the finding for a server outside the cluster, of which the API
// server's error is all that we have.
func (in *input) byErrorAlone(holds bool, complaint string) *Finding {
	if !holds || !in.External() {
		return nil
	}
	return found("The certificate of %s %s.", in.Name, complaint).repairedBy(in.remedy.Reissue())
}

// pathToCA is the path from the leaf to the caBundle that rejects it, or else the
// leaf alone.
func (in *input) pathToCA() snapshot.Certificates {
	for _, hook := range in.Distrusting {
		if path := backend.SignaturePath(in.Chain[0], in.Chain[1:], hook.CABundle.Certs); path != nil {
			return path
		}
	}
	return in.Chain[:1]
}

// secretPending reports whether the serving Secret's provider is at work on it right now, or
// has yet to run: as the backend itself, or because it is not installed yet.
func (in *input) secretPending() bool {
	if in.Snapshot.InFiles {
		return !in.Secret.Expected && in.Provider().Certainty == backend.Proven
	}
	job := in.Job()
	return job != nil && job.Replicas > 0 && in.NoEndpoints() ||
		!in.Secret.Absent && len(in.Secret.Entries) == 0 && in.SelfManager() != nil && (in.startingPod() != nil || !slices.ContainsFunc(in.Pods, backend.Running))
}

// warnIfLatent makes a warning of a fault that the running pods have not met yet.
func (in *input) warnIfLatent(f *Finding) *Finding {
	if in.Working {
		f.because("the running pods still serve an earlier certificate, so this shows when they are replaced")
	}
	return f.warningIf(in.Working)
}

// usesSiblingsSecret reports whether the backend's own spec asks for a Secret that holds
// another's certificate.
func (in *input) usesSiblingsSecret() bool {
	s := in.Secret
	return s != nil && s.Chain != nil && !in.ForHost(s.Chain[0]) && in.Sibling(s.Chain[0]) != nil &&
		(s.Mount != nil || slices.Contains(in.Spec().Mentions, s.Name))
}

// sharedMount names a certificate Secret that could not be read, and that both the
// backend and a sibling mount.
func (in *input) sharedMount(sibling *snapshot.Workload) string {
	if spec := in.Spec(); spec != nil && sibling != nil {
		for _, mount := range spec.Mounts {
			if mount.Purpose >= snapshot.ForTLS && in.Namespace.Secret(mount.Secret) == nil && podspec.MountOf(&sibling.Template, mount.Secret) != nil {
				return mount.Secret
			}
		}
	}
	return ""
}
