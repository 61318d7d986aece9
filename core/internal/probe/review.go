package probe

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/internal/pace"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/sample"
)

const (
	// maxAnswer is far more than any answer to a review of an empty object.
	maxAnswer = 1 << 20
)

// foreign is a kind that no hook knows. A webhook library turns it down in a
// well-formed answer before any of the program's own logic sees it.
var foreign = snapshot.Request{Group: "probe.invalid", Version: "v1", Resource: "probes", Kind: "Probe", Namespace: metav1.NamespaceDefault}

// reviewable are the operations of which a review can be made up.
var reviewable = []registrationv1.OperationType{registrationv1.Create, registrationv1.Update, registrationv1.Delete}

// reviewAll sends each hook a review, after a handshake that succeeded. The hooks
// share a connection unless one is slow.
func (t *target) reviewAll(ctx context.Context, cluster *api.Client, hooks []*snapshot.Hook, handshake *snapshot.Handshake) {
	if handshake.Outcome != snapshot.OK {
		return
	}
	var answers pace.Memo[string, *snapshot.Reply]
	var wantsCert atomic.Bool
	// An aggregated API answers only the API server, and a hook with side
	// effects would not honour dryRun.
	hooks = lists.Filter(hooks, func(h *snapshot.Hook) bool { return h.CRD != nil || h.Admission != nil && !h.Admission.SideEffects })
	pace.Each(1, hooks, func(hook *snapshot.Hook) {
		key := fmt.Sprint(hook.CRD != nil, hook.Path, hook.ReviewVersions, hook.TimeoutSeconds)
		hook.Probes.Review, _ = answers.Get(key, func() (*snapshot.Reply, error) {
			reply := t.review(ctx, hook, foreign, &wantsCert)
			if reply != nil && reply.Outcome == snapshot.Silent && backend.TimeoutOf(hook) < minWait {
				// Our own tunnel may stall for as long as that.
				reply = t.review(ctx, hook, foreign, &wantsCert)
			}
			if reply == nil || reply.Outcome == snapshot.Silent || reply.Outcome == snapshot.OK && !backend.SlowReply(reply, hook) {
				return reply, nil
			}
			// A hand-written hook may choke on a kind that it never gets, and
			// one slow answer may be chance.
			subject := foreign
			if requests := admissionRequests(ctx, cluster, hook, reviewable...); len(requests) > 0 {
				subject = requests[0]
			} else if hook.Admission != nil && choked(reply) {
				return nil, nil
			}
			second := t.review(ctx, hook, subject, &wantsCert)
			if reply.Outcome == snapshot.OK && (second == nil || backend.ReplyFailed(second) || second.Took > reply.Took) {
				return reply, nil
			}
			if hook.Admission != nil && choked(second) && !sample.IsFamiliar(subject) {
				// The schema would have turned our empty object away before the hook saw it.
				return nil, nil
			}
			return second, nil
		})
	})
	handshake.WantsClientCert = wantsCert.Load()
}

// choked reports whether a handler gave up on a request, as one does that panics.
func choked(reply *snapshot.Reply) bool {
	return reply != nil && (reply.Outcome == snapshot.Dropped || reply.Outcome == snapshot.Malformed && reply.Status >= http.StatusBadRequest)
}

// review returns nil when it is we who failed.
func (t *target) review(ctx context.Context, hook *snapshot.Hook, subject snapshot.Request, wantsCert *atomic.Bool) *snapshot.Reply {
	conn, reused, err := t.take(ctx)
	if err != nil {
		return nil
	}
	sent := newReview(hook, subject)
	var got answer
	wait, start := min(backend.TimeoutOf(hook), maxWait), time.Now()
	err = conn.within(ctx, wait+2*conn.lag, func() (err error) {
		got, err = post(conn, t.host, hook, sent.body)
		return err
	})
	took := max(0, time.Since(start)-conn.lag).Round(time.Millisecond)
	if err == nil && got.reusable {
		t.release(conn)
	} else {
		_ = conn.raw.Close()
	}
	switch {
	case err == nil:
		reply := sent.judge(got.status, got.body)
		reply.Took = took
		return reply
	case ours(ctx, err):
		return nil
	}
	reply := &snapshot.Reply{Outcome: classify(err), Took: took}
	switch reply.Outcome {
	case snapshot.Silent:
		reply.Took, reply.Detail = wait, "no answer"
	case snapshot.Dropped:
		if reused {
			// Servers close idle connections.
			return t.review(ctx, hook, subject, wantsCert)
		}
		reply.Detail = "no answer before the connection closes"
	default:
		// In TLS 1.3, a missing client certificate shows at the first read.
		if conn.askedForCert {
			wantsCert.Store(true)
			return nil
		}
		reply.Outcome, reply.Detail = snapshot.Malformed, "an answer that is not HTTP"
	}
	return reply
}

// answer is as much of a response as is read.
type answer struct {
	status int
	body   []byte
	// reusable says that the connection can take another request.
	reusable bool
}

func post(conn *connection, host string, hook *snapshot.Hook, body []byte) (answer, error) {
	request := &http.Request{
		Method: http.MethodPost, Host: host,
		URL: &url.URL{Path: cmp.Or(hook.Path, "/"), RawQuery: "timeout=" + backend.TimeoutOf(hook).String()},
		Header: http.Header{
			"Content-Type": {runtime.ContentTypeJSON}, "Accept": {runtime.ContentTypeJSON}, "User-Agent": {sample.Name},
		},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
	// A server that has hung up has said why, and reading finds that.
	_ = request.Write(conn)
	response, err := http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // That would drain it, however long it is.
	if err != nil {
		return answer{}, err
	}
	body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return answer{response.StatusCode, body, !response.Close && len(body) < maxAnswer}, err
}

// review is an AdmissionReview or a ConversionReview that was sent.
type review struct {
	kind metav1.TypeMeta
	uid  types.UID
	body []byte
	// strict says that the API server checks the answer's kind and UID, which
	// it does not for v1beta1.
	strict bool
}

func newReview(hook *snapshot.Hook, subject snapshot.Request) review {
	version := "v1"
	if i := slices.IndexFunc(hook.ReviewVersions, func(v string) bool { return v == "v1" || v == "v1beta1" }); i >= 0 {
		version = hook.ReviewVersions[i]
	}
	r := review{uid: uuid.NewUUID(), strict: version == "v1"}
	var message any
	if hook.CRD != nil {
		r.kind = metav1.TypeMeta{APIVersion: apiextensionsv1.GroupName + "/" + version, Kind: "ConversionReview"}
		message = apiextensionsv1.ConversionReview{TypeMeta: r.kind, Request: &apiextensionsv1.ConversionRequest{
			UID: r.uid, DesiredAPIVersion: hook.CRD.Group + "/" + backend.StorageVersion(hook.CRD), Objects: []runtime.RawExtension{},
		}}
	} else {
		r.kind = metav1.TypeMeta{APIVersion: admissionv1.GroupName + "/" + version, Kind: "AdmissionReview"}
		kind := metav1.GroupVersionKind{Group: subject.Group, Version: subject.Version, Kind: subject.Kind}
		resource := metav1.GroupVersionResource{Group: subject.Group, Version: subject.Version, Resource: subject.Resource}
		operation := reviewable[max(0, slices.IndexFunc(reviewable, func(o registrationv1.OperationType) bool { return backend.Admits(hook, subject, o) }))]
		options := string(operation[:1]) + strings.ToLower(string(operation[1:])) + "Options"
		request := &admissionv1.AdmissionRequest{
			UID: r.uid, Kind: kind, RequestKind: &kind, Resource: resource, RequestResource: &resource,
			Namespace: subject.Namespace, Name: sample.Name, Operation: admissionv1.Operation(operation), DryRun: new(true),
			UserInfo: authenticationv1.UserInfo{Username: sample.Name},
			Options:  runtime.RawExtension{Raw: []byte(`{"apiVersion":"meta.k8s.io/v1","kind":"` + options + `","dryRun":["All"]}`)},
		}
		if operation != registrationv1.Delete {
			request.Object.Raw = sample.Object(subject, sample.Name)
		}
		if operation != registrationv1.Create {
			request.OldObject.Raw = sample.Object(subject, sample.Name)
		}
		message = admissionv1.AdmissionReview{TypeMeta: r.kind, Request: request}
	}
	r.body, _ = json.Marshal(message) // Plain data.
	return r
}

// judge checks an answer as the API server does. Allowing and denying are both
// answers.
func (r review) judge(status int, body []byte) *snapshot.Reply {
	reply := &snapshot.Reply{Outcome: snapshot.Malformed, Status: status}
	var answer struct {
		metav1.TypeMeta
		Response *struct {
			UID types.UID `json:"uid"`
		} `json:"response"`
	}
	switch {
	case status == http.StatusNotFound, status == http.StatusBadRequest && bytes.Contains(body, []byte("no controller registered")):
		reply.Outcome, reply.Detail = snapshot.NoSuchPath, fmt.Sprintf("HTTP %d", status)
	case status < http.StatusOK || status > http.StatusPartialContent:
		reply.Detail = fmt.Sprintf("HTTP %d", status)
	case json.Unmarshal(body, &answer) != nil:
		reply.Detail = "a body that is not a JSON " + r.kind.Kind
	case answer.Response == nil:
		reply.Detail = "a review without a response"
	case r.strict && answer.TypeMeta != r.kind:
		reply.Detail = "a review that is not marked as " + r.kind.APIVersion + " " + r.kind.Kind
	case r.strict && answer.Response.UID != r.uid:
		reply.Detail = "a response whose uid is not the request's"
	default:
		reply.Outcome = snapshot.OK
	}
	return reply
}
