package cause

import (
	"crypto/x509"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var certNameMismatch = &Cause{
	ID: "cert-name-mismatch", Family: Certificate,
	Title:       "The certificate is for another name",
	Explanation: "The API server verifies SERVICE.NAMESPACE.svc. The certificate was made for another namespace or release, or for the .cluster.local form alone.",
	Tell:        "The right pods answer with the certificate from their own Secret, and its names lack SERVICE.NAMESPACE.svc.",
	Repair:      reissueRepair,
	Symptoms:    Weights{symptom.WrongName: 9, symptom.PeerRejectedCert: 8},
	Clues:       []symptom.Clue{symptom.OtherNamespace, symptom.OwnName},
	check:       checkCertNames,
	inFiles:     manifestCheck.certificateNames,
}

func checkCertNames(q *input) *Finding {
	leaf := q.leaf()
	if leaf == nil {
		return q.hearsay(q.OnlyErrorSays(symptom.WrongName), "is for another name")
	}
	if q.ForHost(leaf) {
		return nil
	}
	f := q.unfit(found("The certificate of %s is not valid for %s.", q.Subject(), q.Host).because("%s is %s", q.Origin, prose.ValidFor(leaf)))
	// Replacing a certificate that is in use elsewhere would only move the fault.
	switch s := q.Secret; {
	case s == nil:
	case s.Mount == nil && q.Sibling(leaf) != nil:
		f.because("it is that of %s", q.Sibling(leaf)).
			repairedBy(remedy.ByHand("find out why %s reads Secret %s: check its image and its settings", q.Subject(), q.Secret.Name))
	}
	return f
}

func (q manifestCheck) certificateNames() *Finding {
	if q.Secret == nil || !q.Verified() {
		return nil
	}
	f := found("The certificate of %s will not be valid for %s.", q.Subject(), q.Host).warningIf(!q.Secret.Certain)
	if certificate := q.Certificate(); certificate != nil {
		if q.IssuesForHost(certificate) {
			return nil
		}
		if len(certificate.DNSNames) == 0 {
			f.because("Certificate %s has no dnsNames, and the API server ignores a commonName", certificate.Name)
		} else {
			f.because("Certificate %s is for %s", certificate.Name, prose.List(certificate.DNSNames))
		}
		return f.at(certificate.Source).repairedBy(remedy.ByHand("add %s to the dnsNames of Certificate %s", q.Host, certificate.Name))
	}
	if q.Snapshot.Platform.OpenShift {
		if requester := q.requester(); requester != nil && requester != q.Service {
			return f.at(requester.Source).because("OpenShift issues Secret %s for Service %s, which asks for it", q.Secret.Name, requester.Name).
				repairedBy(remedy.ByHand("ask for the Secret on Service %s, with the annotation %s", q.Service.Name, snapshot.OpenShiftSecret))
		}
	}
	if job := q.Job(); job != nil && q.Chain == nil {
		if hosts := q.Release.Hosts[job.Namespace+"/"+job.Name]; hosts != nil && !q.ForHost(&x509.Certificate{DNSNames: hosts}) {
			return f.at(job.Source).because("%s makes Secret %s for %s", job, q.Secret.Name, prose.List(hosts)).
				repairedBy(remedy.ByHand("add %s to the hosts in the arguments of %s", q.Host, job))
		}
	}
	return q.shipped(checkCertNames, Certificate, replaceCertificate)
}
