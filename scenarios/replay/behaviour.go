package replay

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

const httpWithoutCert = "--http-without-cert"

// chooseBehaviour sets each program's certificate and flags from what was seen on
// its port.
func (m *model) chooseBehaviour(s *standIn) error {
	for _, p := range s.programs {
		hooks, answer := s.hooksOn(p.port), s.answer(p.port)
		said := failure(hooks)
		switch {
		case s.onKubeletPort && p.port == kubeletPort:
			// What was seen there is the kubelet's doing, and will be again.
			hooks, answer, said = nil, &snapshot.Handshake{Outcome: snapshot.OK}, symptom.Match{}
		case len(m.servingPods(s)) == 0:
			answer, said = &snapshot.Handshake{Outcome: snapshot.OK}, symptom.Match{}
		case answer == nil:
			answer = &snapshot.Handshake{Outcome: cmp.Or(outcomeOf[said.Symptom], snapshot.OK)}
		}
		m.chooseSource(s, p, answer.Chain)
		m.chooseTLS(s, p, answer)
		m.chooseAnswers(p, hooks)
		p.flags = append(p.flags, m.pathFlags(s, hooks)...)

		// Where a person has to switch TLS on, the stand-in needs something to serve.
		speaksTLS := answer.Outcome != snapshot.Closed && answer.Outcome != snapshot.Plaintext
		if p.source == nil && (speaksTLS || cureOf(m.findingOf(hooks...)).byHand) {
			p.source = m.addSource(s)
			if err := m.provide(s, p.source, said); err != nil {
				return err
			}
		}
		if s.image == server.Image && p == s.programs[0] && p.source != nil && p.source.mount == nil {
			s.image = server.ServingImage
		}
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

// failure is what the first failed call to any of the hooks says, if there is one.
func failure(hooks []*snapshot.Hook) symptom.Match {
	for _, hook := range hooks {
		if call := hook.Probes.Call; backend.CallFailed(call) {
			said, _ := symptom.Parse(call.Error)
			said.Symptom = call.Symptom
			return said
		}
	}
	return symptom.Match{}
}

// chooseSource finds the Secret that a program's certificate came from: by
// content if it served one, and otherwise by what its pod mounts.
func (m *model) chooseSource(s *standIn, p *program, served snapshot.Certificates) {
	var leaf *x509.Certificate
	if len(served) > 0 {
		leaf = served[0]
	}
	awaited := func(name string) bool {
		return slices.ContainsFunc(s.pods, func(p *snapshot.Pod) bool {
			return !p.Ready && slices.ContainsFunc(p.Notices, func(n snapshot.Notice) bool { return n.Secret == name })
		})
	}
	best := 0
	for _, candidate := range m.secretsOf(s.Namespace) {
		mount := podspec.MountOf(&s.Template, candidate.Name)
		own := candidate.holds(func(c *x509.Certificate) bool { return m.forItself(s, c) })
		score := 0
		switch holds := candidate.holds(leaf.Equal); {
		case holds && mount != nil:
			score = 100
		case p != s.programs[0]:
		case holds:
			score = 90
		case mount != nil && own:
			score = 80
		case mount != nil && mount.Purpose >= snapshot.ForTLS:
			score = 70 + int(min(mount.Purpose, snapshot.ForWebhook))
		case awaited(candidate.Name):
			score = 60
		case own:
			score = 50
		case leaf == nil && len(s.pods) > 0 && !s.pods[0].Ready && slices.Contains(s.Template.Mentions, candidate.Name):
			score = 40
		}
		if score > best {
			best, p.source = score, sourceIn(candidate, mount, leaf)
		}
	}
	if p.source == nil && leaf != nil {
		p.source = m.addSource(s)
		p.source.fill(served)
	}
	if p.source != nil {
		m.reunite(s, p.source, leaf)
	}
}

// reunite puts a key beside a certificate that did without one, for the program
// had it from elsewhere. A stand-in reads both from one Secret.
func (m *model) reunite(s *standIn, src *source, served *x509.Certificate) {
	chain := src.values[src.certKey].certs
	if _, hasKey := src.values[src.keyKey]; hasKey || len(chain) == 0 || m.findingOf(s.hooks...).Cause == diagnose.CertSecretInvalid {
		return
	}
	lends := func(other *secret) bool {
		return other.find(func(_ string, v value) bool { return src.unlockedBy(v) }) != ""
	}
	if !chain[0].Equal(served) && !slices.ContainsFunc(m.secretsOf(s.Namespace), lends) {
		return
	}
	src.fill(chain)
	if src.mount != nil && len(src.mount.Keys) > 0 && !slices.Contains(src.mount.Keys, src.keyKey) {
		mount := *src.mount
		mount.Keys = append(slices.Clone(mount.Keys), src.keyKey)
		src.mount = &mount
	}
	m.gap("%s keeps its private key apart from Secret %s, where its stand-in has it", s, src.Name)
}

// addSource makes up the Secret of a program that makes its own certificate, or
// whose Secret could not be read.
func (m *model) addSource(s *standIn) *source {
	for _, mount := range s.Template.Mounts {
		if mount.Purpose >= snapshot.ForTLS && m.secrets[objectName{s.Namespace, mount.Secret}] == nil {
			return sourceIn(m.addSecret(s.Namespace, mount.Secret), &mount, nil)
		}
	}
	secret := m.addSecret(s.Namespace, s.Name+"-stand-in")
	if m.findingOf(s.hooks...).Cause != "" {
		m.gap("no Secret in the bundle has the certificate of %s, so its stand-in mounts a new one, %s", s, secret.Name)
	}
	return sourceIn(secret, &snapshot.Mount{Secret: secret.Name, Volume: fmt.Sprintf("stand-in-%d", len(m.secrets))}, nil)
}

func (m *model) chooseTLS(s *standIn, p *program, answer *snapshot.Handshake) {
	switch {
	case answer.WantsClientCert:
		p.quirks = append(p.quirks, "--require-client-cert")
	case answer.Outcome == snapshot.Closed:
		p.quirks = append(p.quirks, "--enable-webhooks=false")
	case answer.Outcome == snapshot.Plaintext && p.source != nil && p.source.mount != nil && p.source.mount.Optional && m.startedWithout(s, p.source):
		p.flags = append(p.flags, httpWithoutCert)
	case answer.Outcome == snapshot.Plaintext:
		p.quirks = append(p.quirks, "--plain-http")
	case answer.Outcome != snapshot.OK:
		p.quirks = append(p.quirks, "--tls-max-version=1.1")
		if !strings.Contains(answer.Error, "protocol version") {
			m.gap("why %s fails a handshake is not in the bundle, so its stand-in speaks only TLS 1.1", s)
		}
	}
}

// startedWithout reports whether the pods are older than their Secret, if it exists.
func (m *model) startedWithout(s *standIn, src *source) bool {
	captured := s.namespace.Secret(src.Name)
	return captured != nil && (captured.Absent || !captured.Created.Before(s.pods[0].Created))
}

// maxDelay is slow by any hook's timeout, and lets a replay's requests finish.
const maxDelay = 3 * time.Second

// chooseAnswers makes a program answer reviews as badly as it was seen to. One
// hook decides for all of its paths.
func (m *model) chooseAnswers(p *program, hooks []*snapshot.Hook) {
	for _, hook := range m.hooksOf(m.findingOf(hooks...)) {
		if !slices.Contains(hooks, hook) {
			continue
		}
		review, said := cmp.Or(hook.Probes.Review, &snapshot.Reply{}), failure([]*snapshot.Hook{hook}).Symptom
		reached := hook.Probes.Route != nil && !backend.ReplyFailed(hook.Probes.Route)
		quirk := ""
		switch {
		case review.Outcome == snapshot.Silent, said == symptom.Timeout && reached:
			quirk = "--delay=1m"
			m.hurry(hooks)
		case backend.SlowReply(review, hook):
			quirk = "--delay=" + min(review.Took, maxDelay).String()
		case review.Outcome == snapshot.Malformed, said == symptom.BadResponse:
			quirk = "--bad-response=" + badResponse(review)
		case review.Outcome == snapshot.Dropped:
			quirk = "--hang-up-on=er" // In both kube-apiserver and tenterhook.
		case said == symptom.ConnectionClosed && reached:
			quirk = "--hang-up-on=kube-apiserver"
		case said == symptom.ConversionFailed:
			quirk = "--reject-conversion"
		default:
			continue
		}
		p.quirks = append(p.quirks, quirk)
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

// unserved reports whether a hook's own program lacks its path. That a wrong
// program does says nothing of the right one.
func (m *model) unserved(hook *snapshot.Hook) bool {
	if m.findingOf(hook).Cause == diagnose.SwappedImage {
		return false
	}
	review, call := hook.Probes.Review, hook.Probes.Call
	return review != nil && review.Outcome == snapshot.NoSuchPath && !backend.CallPassed(call) || backend.CallFailed(call) && call.Symptom == symptom.PathNotFound
}

// sparePath is a path that is served whatever else is, for a repair to point at.
func (m *model) sparePath(kind snapshot.HookKind) string {
	path := defaultPaths[kind]
	for slices.ContainsFunc(m.snap.Hooks, func(h *snapshot.Hook) bool { return h.Path == path && (h.Kind != kind || m.unserved(h)) }) {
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
	broken := lists.Filter(m.snap.Hooks, func(h *snapshot.Hook) bool { return m.findingOf(h).Cause != "" })
	for _, hook := range slices.Concat(s.hooks, broken) {
		path := cmp.Or(hook.Path, "/")
		switch {
		case hook.API != nil:
			flags = append(flags, pathFlag[hook.Kind]+hook.API.Group+"/"+hook.API.Version)
		case m.unserved(hook) && slices.Contains(onPort, hook):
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
