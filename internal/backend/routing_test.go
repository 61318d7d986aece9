package backend

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

func TestWhichFailedCallsAreDoubted(t *testing.T) {
	now := time.Now()
	pod := func(ready time.Duration) *snapshot.Pod {
		return &snapshot.Pod{Ready: true, ReadySince: now.Add(-ready), Handshakes: []snapshot.Handshake{{Port: 9443, Outcome: snapshot.OK}}}
	}
	for name, c := range map[string]struct {
		symptom       symptom.ID
		change        func(*Backend)
		lagging, lost bool
	}{
		"a pass":              {},
		"a refusal":           {symptom: symptom.ConnectionRefused, lagging: true, lost: true},
		"a timeout":           {symptom: symptom.Timeout, lost: true},
		"no route":            {symptom: symptom.NoRoute, lost: true},
		"a hang-up":           {symptom: symptom.ConnectionClosed, lost: true},
		"a bad certificate":   {symptom: symptom.WrongName},
		"an old pod":          {symptom: symptom.Timeout, change: func(b *Backend) { b.Pods[0] = pod(time.Hour) }},
		"a new pod among old": {symptom: symptom.ConnectionRefused, change: func(b *Backend) { b.Pods = append(b.Pods, pod(time.Hour)) }, lost: true},
		"a slow review":       {symptom: symptom.Timeout, change: func(b *Backend) { b.Hooks[0].Probes.Review.Took = 5 * time.Second }},
		"a silent proxy":      {symptom: symptom.Timeout, change: func(b *Backend) { b.Hooks[0].Probes.Route.Outcome = snapshot.Silent }},
		"a closed port":       {symptom: symptom.ConnectionRefused, change: func(b *Backend) { b.Pods[0].Handshakes[0].Outcome = snapshot.Closed }},
	} {
		t.Run(name, func(t *testing.T) {
			b := &Backend{
				Ref:     &snapshot.ServiceRef{Port: 443},
				Service: &snapshot.Service{Ports: []corev1.ServicePort{{Port: 443, Protocol: corev1.ProtocolTCP, TargetPort: intstr.FromInt32(9443)}}},
				Pods:    []*snapshot.Pod{pod(time.Second)},
				Hooks: []*snapshot.Hook{{TimeoutSeconds: 10, Probes: snapshot.HookProbes{
					Review: &snapshot.Reply{Outcome: snapshot.OK}, Route: &snapshot.Reply{Outcome: snapshot.OK}, Call: &snapshot.Call{Symptom: c.symptom},
				}}},
			}
			if c.change != nil {
				c.change(b)
			}
			if lagging, lost := b.EndpointsLagging(now), b.LostCall(now); lagging != c.lagging || lost != c.lost {
				t.Errorf("lagging: %t, lost: %t; want %t and %t", lagging, lost, c.lagging, c.lost)
			}
		})
	}
}
