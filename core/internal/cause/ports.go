package cause

import (
	"regexp"
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

var (
	webhookPortName = regexp.MustCompile(`(?i)webhook|admission|conver`)
)

// rightPort finds a port, other than the target, that serves the webhook.
func (q *input) rightPort() (*snapshot.Pod, int32) {
	serves := func(h *snapshot.Handshake) bool {
		return h != nil && len(h.Chain) > 0 &&
			(q.ForHost(h.Chain[0]) || q.Secret != nil && q.Secret.Mount != nil && q.Secret.Holds(h.Chain) && !q.ForAnotherService(h.Chain))
	}
	// A metrics port may share the certificate, and then only names tell them apart.
	likeness := func(pod *snapshot.Pod, port int32) int {
		if slices.ContainsFunc(pod.Spec.PortNames(port), webhookPortName.MatchString) {
			return 1
		}
		return 0
	}
	onTarget := q.BeyondPortForward() || slices.ContainsFunc(q.Pods, func(p *snapshot.Pod) bool { return serves(q.Answer(p)) })
	// Where the API server verifies nothing, any certificate is the right one.
	onTarget = onTarget || q.Served != nil && !q.Verified()
	if onTarget && len(q.ReviewedWith(snapshot.NoSuchPath)) == 0 {
		return nil, 0
	}
	for _, pod := range q.Pods {
		others := lists.Filter(pod.Handshakes, func(h snapshot.Handshake) bool {
			return h.Port != q.Target(pod) && serves(&h) && (!onTarget || likeness(pod, h.Port) > likeness(pod, q.Target(pod)))
		})
		if len(others) > 0 && (q.Target(pod) == 0 || q.Answer(pod) != nil) {
			return pod, slices.MaxFunc(others, func(a, b snapshot.Handshake) int { return likeness(pod, a.Port) - likeness(pod, b.Port) }).Port
		}
	}
	return nil, 0
}
