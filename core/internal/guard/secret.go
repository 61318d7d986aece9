package guard

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// secretWrite is what a change does to the serving Secret, directly or through
// cert-manager.
type secretWrite struct {
	keys []string
	// clears says that the keys are emptied or deleted, for their provider to fill.
	clears bool
	// delegated says that cert-manager will write them.
	delegated bool
}

// secretWrite returns nil for a change that leaves the serving Secret alone.
func (r *review) secretWrite(change plan.Change) *secretWrite {
	s := r.Secret
	switch {
	case s == nil:
	case change.Object.Kind == "Certificate":
		return &secretWrite{keys: []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey, corev1.ServiceAccountRootCAKey}, delegated: true}
	case change.Object.Kind != "Secret" || change.Object.Name != s.Name:
	case change.Action == plan.Delete:
		return &secretWrite{keys: lists.Map(s.Entries, func(e snapshot.Entry) string { return e.Key }), clears: true}
	default:
		w := &secretWrite{clears: true}
		for _, edit := range lists.Filter(change.Edits, func(e plan.Edit) bool { return e.Path.Has("data") }) {
			w.keys = append(w.keys, edit.Path.Last())
			w.clears = w.clears && edit.Issued == "" && (edit.To == nil || edit.To == "")
		}
		return w
	}
	return nil
}

// putCertificate is the step for a person who knows better than we can.
func (r *review) putCertificate() string {
	return fmt.Sprintf("put a new certificate for %s where %s reads it, and its CA in the caBundle of %s", r.Host, r.Subject(), prose.Registrations(r.broken))
}

// provided lets a plan only ask a Secret's provider for a new certificate, only where
// that is known to work, and never while the old one serves.
func (r *review) provided(change plan.Change) *objection {
	w := r.secretWrite(change)
	if w == nil {
		return nil
	}
	switch provider := r.Provider(); {
	case provider.Kind == backend.NoProvider && !w.clears, provider.Kind == backend.CertManager && w.delegated:
		return nil
	case !w.clears || !provider.Renews():
		return because("Secret %s belongs to %s", r.Secret.Name, cmp.Or(provider.Name, "no provider that would fill it")).instead("%s", r.Renewal())
	case r.warning || r.Working:
		return because("the hook works, and would not if %s failed to fill Secret %s again", provider.Name, r.Secret.Name).instead("%s", r.Renewal())
	}
	return nil
}

// unproven writes no Secret but the serving one or a new one, and no key of it that
// may hold anything else.
func (r *review) unproven(change plan.Change) *objection {
	w := r.secretWrite(change)
	if w == nil {
		if change.Object.Kind == "Secret" && change.Action != plan.Create {
			return because("%s is not shown to hold the serving certificate", change.Object).instead("%s", r.putCertificate())
		}
		return nil
	}
	others := r.OtherKeys()
	for _, key := range w.keys {
		ours := !w.clears && !w.delegated || key == r.Secret.CertKey && !r.Provider().Renews()
		if slices.Contains(others, key) || ours && !r.Proven(key) {
			return because("key %s of Secret %s is not shown to be the serving certificate, its key or its CA", key, r.Secret.Name).
				instead("%s", r.putCertificate())
		}
	}
	return nil
}

// sharedSecret changes nothing that a neighbour takes from the Secret.
func (r *review) sharedSecret(change plan.Change) *objection {
	w := r.secretWrite(change)
	if w == nil {
		return nil
	}
	step := fmt.Sprintf("give %s a Secret of its own, with a certificate for %s; or, if they may all have a new one, %s", r.Subject(), r.Host, r.Renewal())
	if users := userNames(r.SecretUsers(w.keys...)); users != "" {
		return because("Secret %s is also used by %s", r.Secret.Name, users).instead("%s", step)
	}
	// Not everything that serves a site is an Ingress. A provider keeps the names.
	if chain := r.Secret.Chain; chain != nil && backend.Current(chain[0], r.Snapshot.Taken) && len(r.OutsideNames(chain[0])) > 0 &&
		(r.replacesIssuer(change) || !r.ForHost(chain[0])) {
		return because("the certificate in Secret %s is also that of %s", r.Secret.Name, prose.List(r.OutsideNames(chain[0]))).instead("%s", step)
	}
	return nil
}

func userNames(uses []*snapshot.Use) string {
	return prose.List(lists.Set(lists.Map(uses, func(use *snapshot.Use) string { return use.By })))
}

// swapsSecret reports whether a change mounts another Secret in the serving one's place.
func (r *review) swapsSecret(change plan.Change) bool {
	return r.Secret != nil && edits(change, "volumes")
}

// replacesIssuer reports whether a change leads to a certificate from another CA.
func (r *review) replacesIssuer(change plan.Change) bool {
	return r.swapsSecret(change) || change.Object.Kind == "Certificate" && change.Action == plan.Create ||
		slices.ContainsFunc(change.Edits, func(e plan.Edit) bool { return e.Issued == plan.Certificate })
}

// lostKeys keeps a pod from losing the rest of a Secret that it mounts.
func (r *review) lostKeys(change plan.Change) *objection {
	if !r.swapsSecret(change) {
		return nil
	}
	mounted := r.Secret.Mount.Keys
	lost := lists.Filter(r.OtherKeys(), func(key string) bool {
		return key != r.Secret.CertKey && key != r.Secret.KeyKey && (len(mounted) == 0 || slices.Contains(mounted, key))
	})
	if len(lost) == 0 {
		return nil
	}
	return because("%s also takes %s from Secret %s", r.Subject(), prose.List(lost), r.Secret.Name).instead("%s", r.putCertificate())
}

// distrustingClients keeps a certificate that others than the API server verify, for as
// long as they can: they would not trust a new CA.
func (r *review) distrustingClients(change plan.Change) *objection {
	if !r.replacesIssuer(change) {
		return nil
	}
	if clients := r.Clients(); len(clients) > 0 {
		return because("%s would not trust a certificate of ours", prose.List(clients)).
			instead("have the issuer of the present certificate make one that is valid for %s too, put that CA in the caBundle of %s, and run fix again", r.Host, prose.Registrations(r.broken))
	}
	return nil
}

// takesAppliedFields does not set cert-manager to write what an installer applies: the
// installer's next apply would conflict with it.
func (r *review) takesAppliedFields(change plan.Change) *objection {
	var applier string
	if change.Object.Kind == "Certificate" && change.Action == plan.Create {
		applier = r.Secret.Applier
	}
	for _, hook := range r.hooksOf(change) {
		if edits(change, snapshot.InjectFromCertificate) && !backend.AsksForInjection(hook) {
			applier = cmp.Or(applier, hook.Applier)
		}
	}
	if applier == "" {
		return nil
	}
	return because("the next apply by %s would conflict with cert-manager", applier).instead("in the manifests, %s", r.plan.Summary)
}

// chartKeepsCA puts no certificate of ours into a chart's Secret that has no CA, while the
// hook works. The chart may look the certificate up at its next upgrade, and take the
// caBundle from elsewhere.
func (r *review) chartKeepsCA(change plan.Change) *objection {
	w := r.secretWrite(change)
	if w == nil || !r.warning || !r.replacesIssuer(change) || r.Secret.Annotations[snapshot.HelmRelease] == "" || slices.Contains(w.keys, r.Secret.CAKey()) {
		return nil
	}
	return because("the next upgrade of Helm release %s may keep a new certificate, and put the old CA back", r.Secret.Annotations[snapshot.HelmRelease]).
		instead("have the chart make a new certificate: delete Secret %s, and any that holds its CA, and upgrade the release", r.Secret.Name)
}
