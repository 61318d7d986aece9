package replay

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

const httpWithoutCert = "--http-without-cert"

// chooseCertificates sets each program's Secret and TLS from what was seen on its port.
func (m *model) chooseCertificates(s *standIn) error {
	for _, p := range s.programs {
		answer, said := s.answer(p.port), callError(s.hooksOn(p.port))
		switch {
		case s.kubeletHas(p.port), len(m.servingPods(s)) == 0:
			answer, said = &snapshot.Handshake{Outcome: snapshot.OK}, symptom.Match{}
		case answer == nil:
			answer = &snapshot.Handshake{Outcome: cmp.Or(outcomeOf[said.Symptom], snapshot.OK)}
		}
		m.chooseSecret(s, p, answer.Chain)
		m.chooseTLS(s, p, answer)
		if p.secret == nil && answer.Outcome != snapshot.Closed && answer.Outcome != snapshot.Plaintext {
			p.secret = m.addSecret(s)
			if err := m.issue(s, p.secret, said); err != nil {
				return err
			}
		}
	}
	if secret := s.programs[0].secret; secret != nil && secret.Mount == nil {
		s.image = server.ServingImage
	}
	return nil
}

// outcomeOf is the handshake that the API server's error implies, for a server
// with which none could be made.
var outcomeOf = map[symptom.ID]snapshot.Outcome{
	symptom.ConnectionRefused: snapshot.Closed,
	symptom.HTTPResponse:      snapshot.Plaintext,
	symptom.HandshakeRefused:  snapshot.Refused,
}

// callError is what the first failed call to any of the hooks says, if there is one.
func callError(hooks []*snapshot.Hook) (said symptom.Match) {
	if call := backend.FailedCall(hooks); call != nil {
		said, _ = symptom.Parse(call.Error)
		said.Symptom = call.Symptom
	}
	return said
}

func (m *model) chooseTLS(s *standIn, p *program, answer *snapshot.Handshake) {
	switch {
	case answer.WantsClientCert:
		p.faultFlags = append(p.faultFlags, "--require-client-cert")
	case answer.Outcome == snapshot.Closed:
		p.faultFlags = append(p.faultFlags, "--enable-webhooks=false")
	case answer.Outcome == snapshot.Plaintext && s.startedWithout(p.secret):
		p.flags = append(p.flags, httpWithoutCert)
	case answer.Outcome == snapshot.Plaintext:
		p.faultFlags = append(p.faultFlags, "--plain-http")
	case answer.Outcome != snapshot.OK:
		p.faultFlags = append(p.faultFlags, "--tls-max-version=1.1")
		if !strings.Contains(answer.Error, "protocol version") {
			m.gap("why %s fails a handshake is not in the bundle, so its stand-in speaks only TLS 1.1", s)
		}
	}
}

// startedWithout reports whether a Secret is optional, and absent or younger than the pods.
func (s *standIn) startedWithout(secret *backend.ServingSecret) bool {
	return secret != nil && secret.Mount != nil && secret.Mount.Optional && (secret.Absent || !secret.Created.Before(s.pods[0].Created))
}

// maxDelay is slow by any hook's timeout, and lets a replay's requests finish.
const maxDelay = 3 * time.Second

// chooseAnswers makes a program answer reviews as badly as it was seen to. One
// hook decides for all of its paths.
func (m *model) chooseAnswers(p *program, hooks []*snapshot.Hook) {
	// A program that satisfies the API server, or wants credentials, only dislikes our review.
	picky := slices.ContainsFunc(hooks, func(h *snapshot.Hook) bool {
		review := h.Probes.Review
		return backend.ReplyFailed(review) && (backend.CallPassed(h.Probes.Call) || review.Status == http.StatusUnauthorized || review.Status == http.StatusForbidden)
	})
	for _, hook := range hooks {
		review, said := cmp.Or(hook.Probes.Review, &snapshot.Reply{}), callError([]*snapshot.Hook{hook}).Symptom
		reached := hook.Probes.Route != nil && !backend.ReplyFailed(hook.Probes.Route)
		flag := ""
		switch {
		case review.Outcome == snapshot.Silent, said == symptom.Timeout && reached:
			flag = "--delay=1m"
			m.shortenTimeouts(hooks...)
		case backend.SlowReply(review, hook):
			flag = "--delay=" + min(review.Took, maxDelay).String()
		case review.Outcome == snapshot.Malformed && !picky, said == symptom.BadResponse:
			flag = "--bad-response=" + badResponse(review)
		case review.Outcome == snapshot.Dropped && !picky:
			flag = "--hang-up-on=er" // In both kube-apiserver and tenterhook.
		case said == symptom.ConnectionClosed && reached:
			flag = "--hang-up-on=kube-apiserver"
		case said == symptom.ConversionFailed:
			flag = "--reject-conversion"
		default:
			continue
		}
		p.faultFlags = append(p.faultFlags, flag)
		return
	}
}

func badResponse(review *snapshot.Reply) string {
	switch {
	case review.Status >= http.StatusMultipleChoices:
		return "error"
	case strings.Contains(review.Detail, "not a JSON"):
		return "html"
	case strings.Contains(review.Detail, "without a response"):
		return "empty"
	}
	return "wrong-uid"
}

// defaultPaths are those of the fixture server, by the kind of hook.
var defaultPaths = map[snapshot.HookKind]string{
	snapshot.Validating: server.ValidatePath, snapshot.Mutating: server.MutatePath, snapshot.Conversion: server.ConvertPath,
}

var pathFlag = map[snapshot.HookKind]string{
	snapshot.Validating: "--validate-path=", snapshot.Mutating: "--mutate-path=", snapshot.Conversion: "--convert-path=", snapshot.Aggregated: "--api=",
}

// unserved reports whether the program that answered for a hook lacks its path.
func unserved(hook *snapshot.Hook) bool {
	review, call := hook.Probes.Review, hook.Probes.Call
	return review != nil && review.Outcome == snapshot.NoSuchPath && !backend.CallPassed(call) || backend.CallFailed(call) && call.Symptom == symptom.PathNotFound
}

// sparePath is a path that is served whatever else is, for a repair to point at.
func (m *model) sparePath(kind snapshot.HookKind) string {
	path := defaultPaths[kind]
	for slices.ContainsFunc(m.snap.Hooks, func(h *snapshot.Hook) bool { return h.Path == path && (h.Kind != kind || unserved(h)) }) {
		path += "-instead"
	}
	return path
}

// pathFlags has a program serve the paths of its own hooks, and of the broken ones
// that a repair may lead to it, but none that its port was seen not to know.
func (m *model) pathFlags(s *standIn, onPort []*snapshot.Hook) []string {
	var flags []string
	kinds := map[string]snapshot.HookKind{}
	for kind := range defaultPaths {
		kinds[m.sparePath(kind)] = kind
	}
	for _, hook := range slices.Concat(s.hooks, lists.Filter(m.snap.Hooks, m.suspected)) {
		path := cmp.Or(hook.Path, "/")
		switch {
		case hook.API != nil:
			flags = append(flags, pathFlag[hook.Kind]+hook.API.Group+"/"+hook.API.Version)
		// That a wrong program lacks a path says nothing of the right one.
		case unserved(hook) && slices.Contains(onPort, hook) && s.ownSecret == nil:
		// A validator's answer suits a mutating hook too, but not the other way round.
		case kinds[path] == "", kinds[path] == snapshot.Mutating && hook.Kind == snapshot.Validating:
			kinds[path] = hook.Kind
		}
	}
	for _, path := range slices.Sorted(maps.Keys(kinds)) {
		flags = append(flags, pathFlag[kinds[path]]+path)
	}
	slices.Sort(flags)
	return slices.Compact(flags)
}
