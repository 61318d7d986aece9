package probe

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

func TestConverterMayTurnOurObjectDownInAnyWay(t *testing.T) {
	hook := &snapshot.Hook{CRD: &snapshot.CRD{Kind: "Cart"}}
	for reason, held := range map[string]bool{
		`failed: spec.size is required`:                                                                                   false,
		`failed: reading the defaults: context deadline exceeded`:                                                         false,
		`failed: an error on the server ("no spec") has prevented the request from succeeding`:                            false,
		`returned 0 objects, expected 1`:                                                                                  false,
		`failed: Post "https://127.0.0.1:9443/convert?timeout=30s": stream error: stream ID 1; INTERNAL_ERROR`:            false,
		`failed: Post "https://127.0.0.1:9443/convert?timeout=30s": dial tcp 127.0.0.1:9443: connect: connection refused`: true,
		`failed: Post "https://127.0.0.1:9443/convert?timeout=30s": x509: certificate signed by unknown authority`:        true,
		`failed: the server could not find the requested resource`:                                                        true,
	} {
		err := errors.New("conversion webhook for shop.example/v1, Kind=Cart " + reason)
		if got := neverArrived(callOf(hook, snapshot.Request{}, err)); got != held {
			t.Errorf("%s: held against the converter: %t, want %t", reason, got, held)
		}
	}
}

func TestHookOnDeletesIsReviewedWithOne(t *testing.T) {
	hook := &snapshot.Hook{TimeoutSeconds: 10, Admission: &snapshot.Admission{Rules: []registrationv1.RuleWithOperations{{
		Operations: []registrationv1.OperationType{registrationv1.Delete},
		Rule:       registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"configmaps"}},
	}}}}
	seen := make(chan *admissionv1.AdmissionRequest, 2)
	target := &target{host: "example.com", wait: maxWait, dial: dialDirectly(serve(t, nil, func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		seen <- review.Request
		_, _ = io.WriteString(w, "<html>")
	}))}
	defer target.close()
	target.reviewAll(t.Context(), nil, []*snapshot.Hook{hook}, &snapshot.Handshake{Outcome: snapshot.OK})

	if review := hook.Probes.Review; review == nil || review.Outcome != snapshot.Malformed {
		t.Fatalf("the review is %+v, want a malformed answer", review)
	}
	<-seen
	if second := <-seen; second.Operation != admissionv1.Delete || second.OldObject.Raw == nil || second.Object.Raw != nil {
		t.Errorf("the second review is %+v, want the deletion of an object", second)
	}
}

func TestOurOwnLinkIsNotHeldAgainstTheHook(t *testing.T) {
	// The answer comes after the hook's timeout, and within the link's round trip.
	hook := &snapshot.Hook{TimeoutSeconds: 1, CRD: &snapshot.CRD{Group: "example.com"}}
	target := &target{host: "example.com", wait: maxWait, dial: dialDirectly(serve(t, nil, func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(backend.TimeoutOf(hook) + 100*time.Millisecond)
		echo(w, r)
	}))}
	defer target.close()
	handshake, err := target.shake(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	target.idle[0].lag = time.Minute
	target.reviewAll(t.Context(), nil, []*snapshot.Hook{hook}, &handshake)
	if review := hook.Probes.Review; backend.ReplyFailed(review) || backend.SlowReply(review, hook) {
		t.Errorf("the review is %+v, want a prompt answer", review)
	}
}
