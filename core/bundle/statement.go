package bundle

import (
	"fmt"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// Statement says in words what a bundle holds.
type Statement struct {
	// Found is the diagnosis of the release that made the capture.
	Found   []string `json:"found"`
	Kept    []string `json:"kept"`
	LeftOut []string `json:"leftOut"`
}

var leftOut = []string{
	"private keys, tokens and every other Secret value",
	"the contents of custom resources",
	"arguments and variables, except those that are a port or name a certificate's file or Secret",
	"annotations and labels, except those that select, or name a certificate's provider or the installer",
	"log lines, and what a webhook itself wrote in an error",
	"the credentials, query and path of a hook's URL",
}

func statementOf(snap *snapshot.Snapshot) Statement {
	var services, workloads, pods, secrets, events, others int
	for _, n := range snap.Namespaces {
		services += len(lists.Filter(n.Services, func(s *snapshot.Service) bool { return !s.Absent }))
		secrets += len(lists.Filter(n.Secrets, func(s *snapshot.Secret) bool { return !s.Absent }))
		workloads, pods, others = workloads+len(n.Workloads), pods+len(n.Pods), others+len(n.Certificates)+len(n.Policies)+len(n.Budgets)+len(n.Uses)
		for _, pod := range n.Pods {
			events += len(pod.Events)
		}
	}

	s := Statement{Found: []string{}, LeftOut: leftOut, Kept: []string{"the time, and the version of Kubernetes"}}
	keep := func(n int, noun, what string) {
		if n > 0 {
			s.Kept = append(s.Kept, prose.Count(n, noun)+": "+what)
		}
	}
	keep(len(snap.Hooks), "hook", "names, addresses, rules, selectors, probe results and the API server's error")
	keep(len(snap.Resources), "API group", "the names of its custom resources, where a hook's rule matches none of them")
	keep(services, "Service", "names, addresses, ports and selectors")
	keep(workloads, "workload", "names, images, ports and mounted Secrets")
	keep(pods, "pod", "names, images, ports, mounted Secrets, node, state and handshakes")
	keep(secrets, "Secret", "names, names of keys, and whether each key is empty or fits a certificate")
	keep(len(backend.AllCertificates(snap)), "public certificate", "whole, with their subjects and host names")
	keep(events, "complaint", "Kubernetes' or Go's own words, picked out of events and logs")
	keep(others, "other object", "the names in cert-manager Certificates, the ingress rules of NetworkPolicies, the names of neighbours that hold a repair back")
	for _, finding := range diagnose.Run(snap, plan.Answers{}).Findings {
		s.Found = append(s.Found, fmt.Sprintf("%s in %s", finding.Cause, finding.Backend))
	}
	return s
}
