package snapshot

import (
	rbacv1 "k8s.io/api/rbac/v1"
)

// Release is what manifests tell of who will do what, once they are installed.
// Its maps are keyed by NAMESPACE/NAME.
type Release struct {
	// Workloads lists those of every namespace.
	Workloads []*Workload
	// Grants holds what each service account may do.
	Grants map[string][]Grant
	// Promised holds the Secrets whose values come from outside the manifests:
	// those that a custom resource stands for, and encrypted ones.
	Promised map[string]bool
	// SelfSigned holds the cert-manager Certificates that are their own CA.
	SelfSigned map[string]bool
	// Hosts holds the names of Services that each Job is given as its hosts.
	Hosts map[string][]string
}

// Grant is the rules of one bound role.
type Grant struct {
	// Namespace is empty for a ClusterRoleBinding.
	Namespace string
	Rules     []rbacv1.PolicyRule
}
