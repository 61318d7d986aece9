package manifest

import (
	"cmp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/internal/collect"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

func keyOf(o metav1.Object) string { return o.GetNamespace() + "/" + o.GetName() }

// assemble fills a Snapshot with the objects, and with what their controllers will make.
func assemble(snap *collect.Builder, objects []object) {
	rbac := roles{roles: map[string]*rbacv1.ClusterRole{}, accounts: map[string]bool{}}
	issuers := map[string]*issuer{}
	var workloads []*snapshot.Workload
	var providers []object
	for _, each := range objects {
		switch o := each.Object.(type) {
		case *rbacv1.ClusterRole:
			rbac.roles[keyOf(o)] = o
		case *rbacv1.RoleBinding:
			rbac.bindings = append(rbac.bindings, o)
		case *corev1.ServiceAccount:
			rbac.accounts[keyOf(o)] = true
		case *issuer:
			issuers[keyOf(o)] = o
		case *collect.Certificate, *secretSource:
			providers = append(providers, each)
		case *workload:
			kind, pod := strings.TrimPrefix(each.kind, "Cron"), &o.Spec.Template.Spec
			pod.ServiceAccountName = cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount)
			w := snap.AddTemplate(kind, o, &o.Spec.Template, each.source)
			w.Replicas, w.Template.Mentions = ptr.Deref(o.Spec.Replicas, 1), o.secrets(kind)
			if w.Services = o.named(serviceFlag); kind == job {
				w.Hosts, w.Configurations = o.hosts(), o.named(configurationFlag)
			}
			for _, volume := range pod.Volumes {
				if volume.Secret != nil {
					w.Volumes = append(w.Volumes, volume.Secret.SecretName)
				}
			}
			workloads = append(workloads, w)
		case *corev1.Service:
			// The controller adds these labels, so no template has them.
			delete(o.Spec.Selector, appsv1.StatefulSetPodNameLabel)
			delete(o.Spec.Selector, appsv1.PodIndexLabel)
			snap.Add(o, each.source)
		default:
			completeConversion(o)
			before := len(snap.Hooks)
			snap.Add(o, each.source)
			for i, hook := range snap.Hooks[before:] {
				hook.Invalid = append(validate(o, i), each.refused[i]...)
			}
		}
	}
	for _, each := range providers {
		switch o := each.Object.(type) {
		case *collect.Certificate:
			addCertificate(snap, o, each.source, issuers)
		case *secretSource:
			for _, name := range o.secrets {
				if secret := snap.Secret(o.Namespace, name); !secret.Expected {
					secret.Absent, secret.Entries, secret.Owner = true, nil, cmp.Or(o.owner, &snapshot.Owner{Kind: each.kind, Name: o.Name})
				}
			}
		}
	}
	rbac.grant(workloads)
	snap.Complete()
}
