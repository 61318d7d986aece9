package cause

import (
	"fmt"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

var plainHTTP = &Cause{
	ID: "plain-http", Family: Protocol,
	Title:       "The backend serves plain HTTP",
	Explanation: "The API server speaks only TLS to a hook. Some programs fall back to HTTP when their certificate is absent, and an optional volume lets them start without it.",
	Tell:        "The target port answers plain HTTP, and no other port of the pod serves the certificate.",
	Repair:      "Provides the absent certificate and restarts the pods. If none is absent, switch TLS on in the program.",
	Symptoms:    Weights{symptom.HTTPResponse: 9},
	Clues:       []symptom.Clue{symptom.CertSecretNamed},
	check: func(in *input) *Finding {
		if !in.plaintext() {
			return nil
		}
		f := found("%s serves plain HTTP, and the API server speaks only TLS.", in.Subject())
		if plain := in.HandshakeWith(snapshot.Plaintext); plain != nil {
			f.because("%s", describe(*plain))
		}
		s := in.Secret
		switch {
		case s != nil && s.Absent:
			f.Summary = fmt.Sprintf("%s serves plain HTTP, because its certificate Secret %s is absent.", in.Subject(), s.Name)
			if s.Mount != nil {
				f.because("the pod mounts Secret %s as optional, so it started without it", s.Name)
			}
			return in.describeProvider(f).repairedBy(in.remedy.Reissue())
		case s != nil && s.Chain != nil && s.Mount != nil && s.Mount.Optional && len(in.Pods) > 0 && !s.Created.Before(in.Pods[0].Created):
			return f.because("the pod started before its optional Secret %s was there", s.Name).repairedBy(in.remedy.Restart())
		}
		return f.repairedBy(remedy.ByHand("switch TLS on in the program, with a certificate for %s", in.Host))
	},
}

// plaintext reports whether the backend answers without TLS, by the word of
// whichever probe got an answer.
func (in *input) plaintext() bool {
	return in.HandshakeWith(snapshot.Plaintext) != nil || in.Served == nil && (in.CallError.Symptom == symptom.HTTPResponse || in.Route() == snapshot.Plaintext)
}
