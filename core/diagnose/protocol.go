package diagnose

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

var plainHTTP = &Cause{
	ID: PlainHTTP, Family: Protocol,
	Title:       "The backend serves plain HTTP",
	Explanation: "The API server speaks only TLS to a hook. Some programs fall back to HTTP when their certificate is absent, and an optional volume lets them start without it.",
	Tell:        "The target port answers plain HTTP, and no other port of the pod serves the certificate.",
	Repair:      "Provides the absent certificate and restarts the pods. If none is absent, switch TLS on in the program.",
	Symptoms:    Weights{symptom.HTTPResponse: 9},
	Clues:       []symptom.Clue{symptom.CertSecretNamed},
	check: func(q *inquiry) *Finding {
		if !q.plaintext() {
			return nil
		}
		f := found("%s serves plain HTTP, and the API server speaks only TLS.", q.Subject())
		if plain := q.HandshakeWith(snapshot.Plaintext); plain != nil {
			f.because("%s", describe(*plain))
		}
		s := q.Secret
		switch {
		case s != nil && s.Absent:
			f.Summary = fmt.Sprintf("%s serves plain HTTP, because its certificate Secret %s is absent.", q.Subject(), s.Name)
			if s.Mount != nil {
				f.because("the pod mounts Secret %s as optional, so it started without it", s.Name)
			}
			return q.describeProvider(f).repairedBy(q.reissue())
		case s != nil && s.Chain != nil && s.Mount != nil && s.Mount.Optional && len(q.Pods) > 0 && !s.Created.Before(q.Pods[0].Created):
			return f.because("the pod started before its optional Secret %s was there", s.Name).repairedBy(q.restart())
		}
		return f.repairedBy(byHand("switch TLS on in the program, with a certificate for %s", q.Host))
	},
}

// plaintext reports whether the backend answers without TLS, by the word of
// whichever probe got an answer.
func (q *inquiry) plaintext() bool {
	return q.HandshakeWith(snapshot.Plaintext) != nil || q.Served == nil && (q.CallError.Symptom == symptom.HTTPResponse || q.Route() == snapshot.Plaintext)
}

var tlsHandshakeRefused = &Cause{
	ID: TLSHandshakeRefused, Family: Protocol,
	Title:       "The backend refuses the API server's handshake",
	Explanation: "It offers no TLS version or cipher that the API server accepts, has no certificate to present, or demands a client certificate, which the API server sends to webhooks only when it is configured to.",
	Tell:        "The error begins with \"remote error: tls:\", and openssl s_client through kubectl port-forward gets the same alert.",
	Repair:      "Allow TLS 1.2 or later with Go's default ciphers, and make client certificates optional.",
	Symptoms:    Weights{symptom.HandshakeRefused: 9, symptom.ConnectionClosed: 2},
	check: func(q *inquiry) *Finding {
		if i := slices.IndexFunc(q.Answers, func(a backend.Answer) bool { return a.WantsClientCert }); i >= 0 {
			// The API server may have a certificate that we have not.
			if q.FailedCall == nil && (q.CallPassed() || q.Hooks[0].API != nil) {
				return nil
			}
			return found("%s demands a client certificate.", q.Subject()).
				because("%s turns away a client that has none", q.Answers[i].Who()).
				warningIf(q.FailedCall == nil).
				repairedBy(byHand("make client certificates optional, or give the API server one in its admission configuration"))
		}
		f := found("%s refuses the API server's TLS handshake.", q.Subject()).
			repairedBy(byHand("give the program a certificate to present, and let it accept TLS 1.2 or later with Go's default ciphers"))
		if refused := q.HandshakeWith(snapshot.Refused, snapshot.Dropped); refused != nil {
			return f.because("%s", describe(*refused))
		}
		if q.CallError.Symptom == symptom.HandshakeRefused && q.sidecar() == "" {
			return f
		}
		return nil
	},
}

var wrongPath = &Cause{
	ID: WrongPath, Family: Protocol,
	Title:       "The backend does not serve the hook's path",
	Explanation: "The registration and the program come from different releases, or the path has a typing mistake.",
	Tell:        "TLS works, and a POST to the path through kubectl port-forward answers 404.",
	Repair:      "Sets the path given with --set path=PATH. A path is never guessed.",
	Symptoms:    Weights{symptom.PathNotFound: 9, symptom.BadResponse: 4},
	check:       checkPath,
}

func checkPath(q *inquiry) *Finding {
	hooks := snapshot.Filter(q.Hooks, func(h *snapshot.Hook) bool {
		call := h.Probes.Call
		return h.API == nil && (call.Failed() && call.Symptom == symptom.PathNotFound ||
			slices.Contains(q.ReviewedWith(snapshot.NoSuchPath), h) && (h.CRD != nil || !call.Passed()))
	})
	if len(hooks) == 0 {
		return nil
	}
	paths := prose.Set(prose.Map(hooks, func(h *snapshot.Hook) string { return fmt.Sprintf("%q", h.Path) }))
	f := describeReviews(found("%s does not serve the path %s.", q.Subject(), prose.List(paths)), hooks)
	path := q.answers.Set[plan.SetPath]
	switch {
	case len(paths) > 1:
		return f.repairedBy(byHand("correct each path in turn: tenterhook fix --hook %s --set path=PATH", hooks[0].Name))
	case path == "":
		return f.repairedBy(ask(plan.SetPath, "PATH", "set the path of %s to the one that the program serves", prose.Registrations(hooks)))
	}
	var c changes
	for _, hook := range hooks {
		edit := replace(clientConfig(hook).Field("service", "path"), hook.Path, path)
		if hook.URL != "" {
			edit = replace(clientConfig(hook).Field("url"), hook.URL+hook.Path, hook.URL+path)
		}
		c.patch(hookObject(hook), edit)
	}
	return f.repairedBy(plan.Plan{Summary: "set the path of " + prose.Registrations(hooks) + " to " + path, Changes: c, Lasting: lasting(hooks[0].Meta), Requested: true})
}

// describeReviews narrows a finding to some hooks, and adds what their reviews got.
func describeReviews(f *Finding, hooks []*snapshot.Hook) *Finding {
	for _, hook := range hooks {
		if review := hook.Probes.Review; review.Failed() {
			f.because("a review sent to %q gets %s", hook.Path, review.Detail)
		}
	}
	return f.breaking(hooks)
}

var badResponse = &Cause{
	ID: BadResponse, Family: Protocol,
	Title:       "The backend's answer is not a valid review",
	Explanation: "The program answers with an HTTP error, closes the connection, or leaves out the apiVersion, kind or uid that a v1 review must echo.",
	Tell:        "TLS and the path work, and the program's log shows the request.",
	Repair:      "Fix or upgrade the program, or list a review version that it speaks.",
	Symptoms:    Weights{symptom.BadResponse: 9, symptom.ConnectionClosed: 5},
	check: func(q *inquiry) *Finding {
		odd := q.ReviewedWith(snapshot.Malformed, snapshot.Dropped)
		// A program that satisfies the API server and not us only dislikes our review.
		picky := slices.ContainsFunc(odd, func(h *snapshot.Hook) bool { return h.Probes.Call.Passed() })
		hooks := snapshot.Filter(q.Hooks, func(h *snapshot.Hook) bool {
			if slices.Contains(q.FailingWith(symptom.BadResponse), h) ||
				h.API != nil && strings.Contains(h.API.Unavailable, "bad status") && !h.Probes.Call.Passed() {
				return true
			}
			return slices.Contains(odd, h) && !picky &&
				h.Probes.Review.Status != http.StatusUnauthorized && h.Probes.Review.Status != http.StatusForbidden
		})
		if len(hooks) == 0 {
			return nil
		}
		f := describeReviews(found("%s answers, but not with a review that the API server accepts.", q.Subject()), hooks)
		if api := hooks[0].API; api != nil {
			f.Summary = fmt.Sprintf("%s answers, but not with the discovery document of %s/%s.", q.Subject(), api.Group, api.Version)
			return f.because("the aggregator says: %s", api.Unavailable).
				repairedBy(byHand("run a release that serves %s, and let it authenticate the API server's front proxy", hooks[0].Path))
		}
		return f.repairedBy(byHand("fix or upgrade the program: it must answer 200 with the request's apiVersion, kind and uid"))
	},
}
