package manifest

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// roles is a release's RBAC. Its maps are keyed by NAMESPACE/NAME, with no
// namespace for what is cluster-wide.
type roles struct {
	roles    map[string]*rbacv1.ClusterRole
	accounts map[string]bool
	bindings []*rbacv1.RoleBinding
}

var (
	everything = []string{rbacv1.VerbAll}
	editing    = []rbacv1.PolicyRule{{Verbs: everything, APIGroups: []string{"", "apps"}, Resources: everything}}

	// builtInRoles is as much of every cluster's roles as bears on certificates.
	builtInRoles = map[string][]rbacv1.PolicyRule{
		"/cluster-admin": {{Verbs: everything, APIGroups: everything, Resources: everything}},
		"/admin":         editing,
		"/edit":          editing,
		"/view":          nil,
		"kube-system/extension-apiserver-authentication-reader": nil,
	}
)

// rules returns those of a role, and whether the role is known.
func (r *roles) rules(key string) ([]rbacv1.PolicyRule, bool) {
	role := r.roles[key]
	if role == nil {
		rules, known := builtInRoles[key]
		return rules, known || strings.HasPrefix(key, "/system:")
	}
	if aggregation := role.AggregationRule; aggregation != nil {
		role.AggregationRule = nil // It is resolved once, which also ends a cycle.
		for otherKey, other := range r.roles {
			selects := func(selector metav1.LabelSelector) bool { return backend.Matches(&selector, other.Labels) }
			if other != role && other.Namespace == "" && slices.ContainsFunc(aggregation.ClusterRoleSelectors, selects) {
				rules, _ := r.rules(otherKey)
				role.Rules = append(role.Rules, rules[:min(len(rules), max(0, maxRules-len(role.Rules)))]...)
			}
		}
	}
	return role.Rules, true
}

// maxRules keeps roles that aggregate each other from doubling without end.
const maxRules = 10_000

// grant works out what each workload may do. Its Rights stay nil when some of
// them must come from outside the manifests.
func (r *roles) grant(workloads []*snapshot.Workload) {
	// Both are keyed by the name of a user or a group.
	grants, doubtful := map[string][]snapshot.Grant{}, map[string]bool{}
	for _, binding := range r.bindings {
		key := "/" + binding.RoleRef.Name
		if binding.RoleRef.Kind == "Role" {
			key = binding.Namespace + key
		}
		rules, known := r.rules(key)
		for _, subject := range binding.Subjects {
			name := subject.Name
			if subject.Kind == rbacv1.ServiceAccountKind {
				name = userOf(cmp.Or(subject.Namespace, binding.Namespace), name)
			}
			grants[name] = append(grants[name], snapshot.Grant{Namespace: binding.Namespace, Rules: rules})
			doubtful[name] = doubtful[name] || !known
		}
	}
	done := map[string]*snapshot.Workload{}
	for _, w := range workloads {
		account := w.Template.ServiceAccount
		user := userOf(w.Namespace, account)
		if same := done[user]; same != nil {
			w.Grants, w.Rights = same.Grants, same.Rights
			continue
		}
		done[user], w.Grants = w, slices.Concat(grants[user], grants["system:serviceaccounts:"+w.Namespace], grants["system:serviceaccounts"])
		if !doubtful[user] && (account == "default" || r.accounts[w.Namespace+"/"+account] || len(grants[user]) > 0) {
			w.Rights = backend.RightsOf(w.Grants, w.Namespace)
		}
	}
}

func userOf(namespace, account string) string {
	return "system:serviceaccount:" + namespace + ":" + account
}
