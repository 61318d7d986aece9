package cause

import (
	"crypto/x509"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

const reissueRepair = "Has the certificate reissued, fills the caBundle and restarts the pods. Where others use its Secret, the workload gets one of its own."

// leaf is the certificate to judge, or nil.
func (q *input) leaf() *x509.Certificate {
	if q.Chain == nil || !q.Verified() {
		return nil
	}
	return q.Chain[0]
}

// unfit completes a finding about a certificate that has to be replaced.
func (q *input) unfit(f *Finding) *Finding {
	if pod, notice := q.Notice(symptom.PeerRejectedCert); notice != nil {
		f.because("pod %s logs: %s", pod.Name, notice.Text)
	}
	if q.Secret != nil {
		f.Source = q.Secret.Source
	}
	return q.latent(f).repairedBy(q.remedy.Reissue())
}

// hearsay is the finding for a server outside the cluster, of which the API
// server's error is all that we have.
func (q *input) hearsay(holds bool, complaint string) *Finding {
	if !holds || !q.External() {
		return nil
	}
	return found("The certificate of %s %s.", q.Name, complaint).repairedBy(q.remedy.Reissue())
}

// lineage is the path from the leaf to the caBundle that rejects it, or else the
// leaf alone.
func (q *input) lineage() snapshot.Certificates {
	for _, hook := range q.Distrusting {
		if path := backend.SignaturePath(q.Chain[0], q.Chain[1:], hook.CABundle.Certs); path != nil {
			return path
		}
	}
	return q.Chain[:1]
}
