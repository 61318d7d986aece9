package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/internal/collect"
	"github.com/tenterhook/tenterhook/core/internal/pace"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
	"github.com/tenterhook/tenterhook/internal/sample"
)

const (
	// callWait outlasts a hook's default timeout, to get the API server's own words.
	callWait = maxWait + 2*time.Second
	// sampleSize is how many stored objects are read in each version.
	sampleSize = 100
	// maxAttempts bounds the kinds that are tried for one admission hook.
	maxAttempts = 3
)

// errNoRequest says that no harmless request is known to reach a hook.
var errNoRequest = errors.New("no dry run is known to reach it")

// call makes the API server call the backend's hooks, and returns what it could
// not try. One admission hook stands for the others of a backend in the cluster,
// whose paths and caBundles are checked directly.
func (p *Prober) call(ctx context.Context, b *backend.Backend) []snapshot.Unchecked {
	misses := make([]*snapshot.Unchecked, len(b.Hooks))
	try := func(hook *snapshot.Hook, call func(context.Context, *snapshot.Hook) (snapshot.Request, error)) {
		ctx, cancel := context.WithTimeout(ctx, callWait)
		defer cancel()
		request, err := call(ctx, hook)
		if hook.Probes.Call = callOf(hook, request, err); hook.Probes.Call == nil {
			resource := schema.GroupResource{Group: request.Group, Resource: request.Resource}
			miss := collect.Failed("the API server's call to "+hook.Name, err, request.Verb, resource.String(), request.Namespace)
			if text := err.Error(); strings.Contains(text, " denied ") || miss.Permission != "" && !strings.Contains(text, " cannot ") {
				// Those are the words of another hook, a policy or a quota, and may quote anything.
				miss.Permission, miss.Reason = "", "the dry run was turned away before it reached the hook"
			}
			miss.Skipped = errors.Is(err, errNoRequest)
			misses[slices.Index(b.Hooks, hook)] = &miss
		}
	}
	admitOne := func() {
		var tried []int
		var answered bool
		for i, hook := range b.Hooks {
			// No other hook can stand for one's match conditions.
			if hook.Admission == nil || answered && len(hook.Admission.MatchConditions) == 0 {
				continue
			}
			try(hook, p.admitSurely)
			tried = append(tried, i)
			call := hook.Probes.Call
			if answered = answered || backend.CallFailed(call) || backend.CallPassed(call) && b.Service != nil && b.Service.PodsKnown; answered {
				for _, j := range tried {
					misses[j] = nil
				}
			}
		}
	}
	pace.All(admitOne, func() {
		pace.Each(width, b.Hooks, func(hook *snapshot.Hook) {
			switch {
			case hook.CRD != nil:
				try(hook, p.convert)
			case hook.API != nil:
				try(hook, p.discover)
			}
		})
	})
	var missed []snapshot.Unchecked
	for _, miss := range misses {
		if miss != nil {
			missed = append(missed, *miss)
		}
	}
	return missed
}

// callOf returns nil when the request says nothing about this hook.
func callOf(hook *snapshot.Hook, request snapshot.Request, err error) *snapshot.Call {
	call := &snapshot.Call{Request: request}
	if err == nil {
		return call
	}
	if call.Error = failedCondition(hook, request, err); call.Error != "" {
		call.Symptom = symptom.ConditionFailed
		return call
	}
	match, _ := symptom.Parse(err.Error())
	// Webhooks of different configurations may have one name.
	namesake := match.Service != "" && hook.Service != nil && match.Backend() != hook.Service.String() && match.Namespace != ""
	mine := hook.Admission != nil && match.Hook == hook.Name && !namesake ||
		hook.CRD != nil && match.Hook == "" && (match.Kind == hook.CRD.Kind || match.Symptom == symptom.UnknownVersion)
	switch {
	case hook.Admission != nil && (match.Via == hook.Name || mine && match.Symptom == symptom.Denied):
		return call
	case mine && match.Symptom != "":
		call.Symptom, call.Error = match.Symptom, withoutBackendWords(match.Symptom, err.Error())
	case hook.API != nil && (apierrors.IsServiceUnavailable(err) || apierrors.IsInternalError(err)):
		call.Symptom, call.Error = cmp.Or(match.Symptom, symptom.DiscoveryFailed), prose.Clip(err.Error())
	default:
		return nil
	}
	return call
}

// absentField is the commonest reason for which an expression fails. Others may quote values.
var absentField = regexp.MustCompile(`^no such key: [\w./-]+`)

// failedCondition returns the API server's error, with the condition's name in place of
// its expression, if one of the hook's match conditions failed on a valid object. The
// error names no hook.
func failedCondition(hook *snapshot.Hook, request snapshot.Request, err error) string {
	if hook.Admission == nil || request.Verb == "create" && !sample.IsFamiliar(request) {
		return ""
	}
	for i, expression := range hook.Admission.Expressions {
		if _, reason, ok := strings.Cut(err.Error(), "expression '"+strings.TrimSpace(expression)+"' resulted in error: "); ok {
			return fmt.Sprintf("%s is forbidden: expression '(match condition %s)' resulted in error: %s",
				request.Resource, hook.Admission.MatchConditions[i], cmp.Or(absentField.FindString(reason), "…"))
		}
	}
	return ""
}

// withoutBackendWords cuts what a backend wrote from the API server's error: a
// converter's complaint may quote a stored object.
func withoutBackendWords(seen symptom.ID, text string) string {
	if before, _, ok := strings.Cut(text, " failed: "); ok && seen == symptom.ConversionFailed {
		return prose.Clip(before + " failed")
	}
	if before, _, ok := strings.Cut(text, `("`); ok && (seen == symptom.BadResponse || seen == symptom.CallFailed) {
		return prose.Clip(before + "(…)")
	}
	return prose.Clip(text)
}

func queryOf(request snapshot.Request) api.Query {
	return api.Query{
		Resource:  schema.GroupVersionResource{Group: request.Group, Version: request.Version, Resource: request.Resource},
		Namespace: request.Namespace, Metadata: true, Once: true,
	}
}

// admitSurely does not count a success that a match condition may have spared the
// hook.
func (p *Prober) admitSurely(ctx context.Context, hook *snapshot.Hook) (snapshot.Request, error) {
	request, err := p.admit(ctx, hook)
	if err == nil && len(hook.Admission.MatchConditions) > 0 {
		err = fmt.Errorf("it has match conditions, so %w", errNoRequest)
	}
	return request, err
}

// admit tries dry runs until one reaches the hook.
func (p *Prober) admit(ctx context.Context, hook *snapshot.Hook) (request snapshot.Request, err error) {
	if backend.FailsOpen(hook) {
		return request, fmt.Errorf("it fails open, so %w and show a failure", errNoRequest)
	}
	if hook.Admission.SideEffects {
		return request, fmt.Errorf("it has side effects, so %w", errNoRequest)
	}
	err = errNoRequest
	requests := admissionRequests(ctx, p.api, hook, admissionv1.Create, admissionv1.Update)
	for _, request = range requests[:min(len(requests), maxAttempts)] {
		if request.Namespace != "" {
			if request.Namespace, err = p.namespaceFor(ctx, hook); err != nil {
				return snapshot.Request{Verb: "list", Resource: "namespaces"}, err
			}
		}
		if backend.Admits(hook, request, admissionv1.Create) {
			request.Verb = "create"
			if err = p.dryCreate(ctx, request); !apierrors.IsInvalid(err) || callOf(hook, request, err) != nil {
				return request, err
			}
		}
		// Validation comes before validating hooks, and an existing object is valid.
		if name := p.existing(ctx, hook, request); name != "" {
			request.Verb = "patch"
			return request, p.api.Request(http.MethodPatch, queryOf(request), name).Param("dryRun", metav1.DryRunAll).
				SetHeader("Content-Type", string(types.MergePatchType)).Body([]byte("{}")).Do(ctx).Error()
		}
		err = errNoRequest
	}
	return request, err
}

func (p *Prober) existing(ctx context.Context, hook *snapshot.Hook, request snapshot.Request) (name string) {
	// A dry run would hand the Secret to a backend that we cannot yet trust.
	if request.Resource == "secrets" || !backend.Admits(hook, request, admissionv1.Update) {
		return ""
	}
	query := queryOf(request)
	query.Limit = 1
	if selector := hook.Admission.ObjectSelector; selector != nil {
		query.Labels = metav1.FormatLabelSelector(selector)
	}
	_ = p.api.List(ctx, query, func(object metav1.Object) { name = object.GetName() })
	return name
}

// dryCreate is shared by all the hooks that the same request reaches.
func (p *Prober) dryCreate(ctx context.Context, request snapshot.Request) error {
	_, err := p.calls.Get(fmt.Sprint(request), func() (none struct{}, _ error) {
		name := sample.Name + "-" + rand.String(5)
		create := p.api.Request(http.MethodPost, queryOf(request)).SetHeader("Content-Type", "application/json")
		if strings.Contains(request.Group, ".") {
			// The API server holds a POST to a new CRD for two seconds, but not an apply.
			create = p.api.Request(http.MethodPatch, queryOf(request), name).SetHeader("Content-Type", string(types.ApplyYAMLPatchType))
		}
		return none, create.Param("dryRun", metav1.DryRunAll).Param("fieldManager", sample.Name).Body(sample.Object(request, name)).Do(ctx).Error()
	})
	return err
}

// namespaceFor finds a namespace that the hook watches.
func (p *Prober) namespaceFor(ctx context.Context, hook *snapshot.Hook) (string, error) {
	selector := hook.Admission.NamespaceSelector
	if selector == nil {
		return metav1.NamespaceDefault, nil
	}
	query := api.Core("namespaces", "")
	query.Metadata, query.Labels = true, metav1.FormatLabelSelector(selector)
	return p.namespaces.Get(query.Labels, func() (name string, err error) {
		err = p.api.List(ctx, query, func(object metav1.Object) {
			if object.GetDeletionTimestamp() == nil && (name == "" || object.GetName() == metav1.NamespaceDefault) {
				name = object.GetName()
			}
		})
		if err == nil && name == "" {
			err = fmt.Errorf("it selects no namespace, so %w", errNoRequest)
		}
		return name, err
	})
}

// convert reads stored objects in every served version, because each has a
// stored version of its own. Only their metadata leaves the API server.
func (p *Prober) convert(ctx context.Context, hook *snapshot.Hook) (request snapshot.Request, err error) {
	crd := hook.CRD
	served := lists.Filter(crd.Versions, func(v snapshot.CRDVersion) bool { return v.Served })
	if i := slices.IndexFunc(served, func(v snapshot.CRDVersion) bool { return v.Storage }); i > 0 {
		served[0], served[i] = served[i], served[0]
	}
	var stored metav1.Object
	err = errNoRequest
	for _, version := range served {
		request = snapshot.Request{Verb: "list", Group: crd.Group, Version: version.Name, Resource: crd.Plural, Kind: crd.Kind}
		query := queryOf(request)
		query.Limit = sampleSize
		// A list may come from the cache, so one object is also read from storage.
		if stored != nil {
			one := query
			one.Namespace = stored.GetNamespace()
			if _, err = p.api.Get(ctx, one, stored.GetName()); err != nil && !apierrors.IsNotFound(err) {
				request.Verb, request.Namespace = "get", one.Namespace
				return request, err
			}
		}
		err = p.api.List(ctx, query, func(object metav1.Object) { stored = cmp.Or(stored, object) })
		// A cache that cannot fill says nothing of why, and does not hide the rest.
		if err != nil && !apierrors.IsTooManyRequests(err) && !apierrors.IsTimeout(err) {
			return request, err
		}
	}
	if stored != nil || len(served) < 2 {
		return request, err
	}

	// With nothing stored, only a write would be converted.
	request.Verb = "create"
	if crd.Namespaced {
		request.Namespace = metav1.NamespaceDefault
	}
	err = p.dryCreate(ctx, request)
	if call := callOf(hook, request, err); err != nil && !apierrors.IsForbidden(err) && !neverArrived(call) {
		// An empty object may well be invalid, or beyond the converter.
		return request, errNoRequest
	}
	return request, err
}

// neverArrived reports whether a call failed before the backend saw its object, as
// opposed to in any of the ways in which a program can turn an object down.
func neverArrived(call *snapshot.Call) bool {
	switch {
	case !backend.CallFailed(call):
		return false
	case call.Symptom == symptom.UnparsableBundle, call.Symptom == symptom.PathNotFound:
		return true
	}
	// A handler that panics closes the connection.
	return strings.Contains(call.Error, " failed: Post ") && call.Symptom != symptom.ConnectionClosed
}

// discover asks the aggregator for what an APIService serves.
func (p *Prober) discover(ctx context.Context, hook *snapshot.Hook) (snapshot.Request, error) {
	request := snapshot.Request{Verb: "get", Group: hook.API.Group, Version: hook.API.Version}
	_, err := p.api.Touch(ctx, p.api.Request(http.MethodGet, queryOf(request)))
	return request, err
}
