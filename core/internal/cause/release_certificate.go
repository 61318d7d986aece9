package cause

import "github.com/tenterhook/tenterhook/core/internal/remedy"

const replaceCertificate = "ship a new serving certificate for %s, or have one issued at install time"

// shipped applies a cluster's check to the certificates that are written out in
// the manifests. The advice is given the backend's name.
func (q manifestCheck) shipped(check func(*input) *Finding, family Family, advice string) *Finding {
	if q.Chain == nil {
		return nil
	}
	f := check(q.input)
	if f == nil {
		return nil
	}
	replaced := q.storeProspect()
	if replaced == surely && len(q.Hooks[0].CABundle.Certs) == 0 {
		return nil
	}
	if replaced > never {
		f.because("a workload of the release may have the right to replace it")
	}
	if family == Certificate {
		f.Source = q.Secret.Source
	}
	return f.warningIf(replaced > never || q.Secret.Mount == nil).repairedBy(remedy.ByHand(advice, q.Host))
}

func (q manifestCheck) describeProspect(f *Finding, p prospect) *Finding {
	if p == perhaps {
		return f.because("a workload of the release may have the right to write it, but nothing says that it will")
	}
	return f.because("no Certificate, Job or program of the release is set to write it")
}
