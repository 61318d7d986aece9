package bundle

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// A person may see on their own screen what they must not send. This file cuts
// that from a Snapshot's texts, even where a finding quotes them.

const cut = "…"

var (
	// plainPath is a URL's path that cannot be a token.
	plainPath = regexp.MustCompile(`^(/(v\d|validate|validating|mutate|mutating|convert|admit|admission|inject|webhooks?)?)*$`)
	userinfo  = regexp.MustCompile(`://[^/\s"]*@`)
	quotedURL = regexp.MustCompile(`([a-z]+://[^/?\s"]+)([^?\s"]*)(\?[^\s"]*)?`)
	// serviceOrigin is how the API server writes the address of a Service.
	serviceOrigin = regexp.MustCompile(`^https://[a-z0-9-]+\.[a-z0-9-]+\.svc:\d+$`)
	timeoutQuery  = regexp.MustCompile(`^\?timeout=\d+s`)
	notFound      = regexp.MustCompile(`the server could not find the requested resource$`)
	// quoting is where the API server or Go goes on in somebody else's words.
	quoting = regexp.MustCompile(`(?s)(denied (?:the )?request|is invalid|malformed HTTP [a-z ]*[a-z]|unknown field|error on the server).*`)
	// ownWords is the start of a refusal, as far as it is Kubernetes' own.
	ownWords = regexp.MustCompile(`^[^:]*(: (exceeded quota|failed quota|violates PodSecurity|error looking up service account)[^:]*)?`)
	// networkWords are the end of an error of Go's own.
	networkWords = regexp.MustCompile(`: (context deadline exceeded|connection refused|connection reset by peer|i/o timeout|no such host|EOF)$`)
	// relayed is an HTTP error of a backend that the API server passes on whole.
	relayed = regexp.MustCompile(`(?s)(failed calling (?:admission )?webhook "[^"]*":(?: failed to call webhook:)?|Kind=\w+ failed:).*`)
	// aggregatorWords are the aggregator's own reasons for failing a request.
	aggregatorWords = regexp.MustCompile(`^(the server is currently unable to handle the request|service unavailable|error trying to reach service: .*)$`)
	// mountWords are the kubelet's own reasons. A storage driver's may be anything.
	mountWords = regexp.MustCompile(`^MountVolume\S* failed for volume "[^"]*" ?: \[?((secret|configmap) "[^"]*" not found|references non-existent \w+ key: \S+)`)
)

func redact(snap *snapshot.Snapshot) {
	withoutPaths := redactPaths(snap)
	clean := func(text *string) {
		*text = quoting.ReplaceAllString(withoutPaths(userinfo.ReplaceAllString(*text, "://")), "$1")
	}
	for _, hook := range snap.Hooks {
		if call := hook.Probes.Call; backend.CallFailed(call) {
			call.Error = withoutAnswer(hook, call)
			clean(&call.Error)
		}
		if route := hook.Probes.Route; route != nil {
			clean(&route.Detail)
		}
		if hook.API != nil {
			clean(&hook.API.Unavailable)
		}
	}
	for i := range snap.Unchecked {
		reason := &snap.Unchecked[i].Reason
		clean(reason)
		if kept := upTo(ownWords, *reason); kept != *reason {
			*reason = kept + networkWords.FindString(*reason)
		}
	}
	for _, n := range snap.Namespaces {
		for _, w := range n.Workloads {
			if w.Blocked != nil {
				clean(&w.Blocked.Text)
				if w.Blocked.Hook == "" {
					w.Blocked.Text = upTo(ownWords, strings.TrimPrefix(w.Blocked.Text, "Error creating: "))
				} else if w.Blocked.Symptom == symptom.CallFailed || w.Blocked.Symptom == symptom.BadResponse {
					w.Blocked.Text = relayed.ReplaceAllString(w.Blocked.Text, "$1 "+cut)
				}
			}
		}
		for _, pod := range n.Pods {
			for i := range pod.Events {
				switch event := &pod.Events[i]; {
				case mountWords.MatchString(event.Text):
					event.Text = upTo(mountWords, event.Text)
				case strings.HasPrefix(event.Text, "MountVolume") && strings.Contains(event.Text, "not found"):
					event.Text = upTo(ownWords, event.Text) + " not found"
				case event.Symptom == "" || strings.HasPrefix(event.Text, "MountVolume"):
					event.Text = upTo(ownWords, event.Text)
				}
			}
		}
	}
}

// upTo keeps the start of a text that matches, and marks a cut.
func upTo(start *regexp.Regexp, text string) string {
	if kept := start.FindString(text); kept != text {
		return kept + cut
	}
	return text
}

// redactPaths numbers the paths of URLs, where tokens are often put. It returns a
// function that takes the paths out of the errors that quote them.
func redactPaths(snap *snapshot.Snapshot) func(text string) string {
	numbered := map[string]string{}
	for _, hook := range snap.Hooks {
		if hook.URL != "" && !plainPath.MatchString(hook.Path) {
			if numbered[hook.Path] == "" {
				numbered[hook.Path] = fmt.Sprintf("/redacted-%d", len(numbered)+1)
			}
			hook.Path = numbered[hook.Path]
		}
	}
	// An error may also quote a hook that was not asked about.
	return func(text string) string {
		return quotedURL.ReplaceAllStringFunc(text, func(quoted string) string {
			parts := quotedURL.FindStringSubmatch(quoted)
			origin, path, query := parts[1], parts[2], parts[3]
			if unescaped, err := url.PathUnescape(path); err == nil && numbered[unescaped] != "" {
				path = numbered[unescaped]
			} else if !plainPath.MatchString(path) && !serviceOrigin.MatchString(origin) && !strings.HasPrefix(path, "/apis/") {
				path = "/redacted"
			}
			return origin + path + timeoutQuery.FindString(query)
		})
	}
}

// withoutAnswer cuts what the backend wrote from the error of a call.
func withoutAnswer(hook *snapshot.Hook, call *snapshot.Call) string {
	review := hook.Probes.Review
	switch {
	case hook.API != nil && !aggregatorWords.MatchString(call.Error):
		return upTo(ownWords, call.Error)
	case call.Symptom == symptom.CallFailed && !strings.Contains(call.Error, "Post "),
		review != nil && review.Status >= http.StatusBadRequest && !notFound.MatchString(call.Error) && !strings.Contains(call.Error, `Post "https://`+backend.HostOf(hook)):
		return relayed.ReplaceAllString(call.Error, "$1 "+cut)
	}
	return call.Error
}
