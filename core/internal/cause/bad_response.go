package cause

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

var badResponse = &Cause{
	ID: "bad-response", Family: Protocol,
	Title:       "The backend's answer is not a valid review",
	Explanation: "The program answers with an HTTP error, closes the connection, or leaves out the apiVersion, kind or uid that a v1 review must echo.",
	Tell:        "TLS and the path work, and the program's log shows the request.",
	Repair:      "Fix or upgrade the program, or list a review version that it speaks.",
	Symptoms:    Weights{symptom.BadResponse: 9, symptom.ConnectionClosed: 5},
	check: func(in *input) *Finding {
		odd := in.ReviewedWith(snapshot.Malformed, snapshot.Dropped)
		// A program that satisfies the API server and not us only dislikes our review.
		picky := slices.ContainsFunc(odd, func(h *snapshot.Hook) bool { return backend.CallPassed(h.Probes.Call) })
		hooks := lists.Filter(in.Hooks, func(h *snapshot.Hook) bool {
			if slices.Contains(in.FailingWith(symptom.BadResponse), h) ||
				h.API != nil && strings.Contains(h.API.Unavailable, "bad status") && !backend.CallPassed(h.Probes.Call) {
				return true
			}
			return slices.Contains(odd, h) && !picky &&
				h.Probes.Review.Status != http.StatusUnauthorized && h.Probes.Review.Status != http.StatusForbidden
		})
		if len(hooks) == 0 {
			return nil
		}
		f := describeReviews(found("%s answers, but not with a review that the API server accepts.", in.Subject()), hooks)
		if api := hooks[0].API; api != nil {
			f.Summary = fmt.Sprintf("%s answers, but not with the discovery document of %s/%s.", in.Subject(), api.Group, api.Version)
			return f.because("the aggregator says: %s", api.Unavailable).
				repairedBy(remedy.ByHand("run a release that serves %s, and let it authenticate the API server's front proxy", hooks[0].Path))
		}
		return f.repairedBy(remedy.ByHand("fix or upgrade the program: it must answer 200 with the request's apiVersion, kind and uid"))
	},
}
