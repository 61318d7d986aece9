package neighbours

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// kind is a sort of neighbour.
type kind struct {
	name string
	// shares is what it has a stake in. A cure that needs none of that must go ahead.
	shares part
	draw   func(*rand.Rand) neighbour
}

// neighbour is one of a kind. Each step is optional.
type neighbour struct {
	// detail says what was drawn.
	detail string
	// layout fixes what the seed would otherwise vary.
	layout func(*fixtures.Layout)
	// prepare edits the fixture before it is installed.
	prepare func(*site) error
	// beforeBreak is for pods, which a fault may keep from starting. afterBreak is
	// for what a fault would overwrite.
	beforeBreak, afterBreak step
	// beforeVerify clears away what would keep a cured scenario from settling.
	beforeVerify step
}

type step func(*site, context.Context) error

var errUnfit = errors.New("the neighbour does not fit this scenario")

// unfit reports whether the fault has removed, or blocks, what a neighbour needs.
func unfit(err error) bool {
	return errors.Is(err, errUnfit) || apierrors.IsNotFound(err) || blocked(err)
}

func blocked(err error) bool {
	return err != nil && strings.Contains(err.Error(), "failed calling webhook")
}

// kinds are placed in this order.
var kinds = []kind{
	{"other keys", 0, drawKeys},
	{"mounts the Secret", secretPart, drawConsumer("backup", map[string]access{"all keys": (*site).mountWhole})},
	{"mounts the CA", secretPart, drawConsumer("client", map[string]access{"the CA": (*site).mountCA})},
	{"reads the Secret by env", secretPart, drawConsumer("reporter", map[string]access{"env": (*site).readVariable, "envFrom": (*site).readEnvironment})},
	{"Ingress", secretPart, drawIngress},
	{"other port", servicePart, drawPort},
	{"other pods", servicePart, drawPods},
	{"second hook", everyPart, drawSecondHook},
	{"owner of the Secret", secretPart, drawOwner(externalSecret, func(s *site) *unstructured.Unstructured {
		return kube.Named(secretKind, s.app.Namespace, s.app.Secret)
	})},
	{"owner of the Service", servicePart, drawOwner(platform, func(s *site) *unstructured.Unstructured {
		return kube.Named(serviceKind, s.app.Namespace, s.app.Service)
	})},
	{"owner of the workload", templatePart | replicasPart, drawOwner(platform, func(s *site) *unstructured.Unstructured {
		return kube.Named(deploymentKind, s.app.Namespace, s.app.Name)
	})},
	{"autoscaler", replicasPart, func(*rand.Rand) neighbour { return neighbour{afterBreak: (*site).addAutoscaler} }},
	{"disruption budget", podsPart, drawBudget},
	{"paused rollout", podsPart | templatePart | replicasPart, drawPause},
	{"look-alike names", 0, drawLookAlike},
	{"look-alike variables", 0, drawVariables},
}

// installerKind comes after the others, so that it has applied what they added.
var installerKind = kind{"installer", 0, func(*rand.Rand) neighbour { return neighbour{afterBreak: (*site).addInstaller} }}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func pickNamed[T any](r *rand.Rand, choices map[string]T) (string, T) {
	name := pick(r, slices.Sorted(maps.Keys(choices))...)
	return name, choices[name]
}

// some returns at least one of the choices.
func some[T any](r *rand.Rand, choices []T) []T {
	choices = slices.Clone(choices)
	r.Shuffle(len(choices), func(i, j int) { choices[i], choices[j] = choices[j], choices[i] })
	return choices[:1+r.IntN(len(choices))]
}

func drawKeys(r *rand.Rand) neighbour {
	all, err := otherKeys()
	if err != nil {
		return neighbour{prepare: func(*site) error { return err }}
	}
	names := some(r, slices.Sorted(maps.Keys(all)))
	maps.DeleteFunc(all, func(name string, _ []byte) bool { return !slices.Contains(names, name) })
	return neighbour{detail: strings.Join(names, ", "), afterBreak: func(s *site, ctx context.Context) error { return s.addKeys(ctx, all) }}
}

func drawConsumer(name string, ways map[string]access) func(*rand.Rand) neighbour {
	return func(r *rand.Rand) neighbour {
		way, use := pickNamed(r, ways)
		what, run := pickNamed(r, map[string]workload{
			"Deployment": (*site).runDeployment, "StatefulSet": (*site).runStatefulSet, "CronJob": (*site).runCronJob, "Pod": (*site).runPod,
		})
		return neighbour{detail: what + ", " + way, beforeBreak: func(s *site, ctx context.Context) error { return s.addConsumer(ctx, name, run, use) }}
	}
}

func drawIngress(*rand.Rand) neighbour {
	return neighbour{
		// An Ingress reads no other keys.
		layout:     func(l *fixtures.Layout) { l.CertKey, l.KeyKey = corev1.TLSCertKey, corev1.TLSPrivateKeyKey },
		prepare:    func(s *site) error { return s.alsoServe(publicHost) },
		afterBreak: (*site).addIngress,
	}
}

func drawPort(*rand.Rand) neighbour {
	return neighbour{
		prepare: func(s *site) error {
			// The one node has no room for a second pod with the sidecar's port.
			if onNodeAddress(s.Scenario) {
				return errUnfit
			}
			s.addSidecar()
			return nil
		},
		afterBreak: func(s *site, ctx context.Context) error {
			service := s.service()
			if err := s.others.Get(ctx, service); err != nil {
				return err
			}
			// Where the fault has freed the port that the hooks call, take that.
			if service.Spec.Ports[0].Port != s.app.ServicePort {
				return s.addPort(ctx, sidecar, s.app.ServicePort)
			}
			return s.addPort(ctx, sidecar, 7443)
		},
	}
}

func drawPods(*rand.Rand) neighbour {
	return neighbour{
		prepare: func(s *site) error {
			s.nameTargetPort()
			return nil
		},
		afterBreak: (*site).addPodsBehindService,
	}
}

func drawSecondHook(r *rand.Rand) neighbour {
	ownService, followsSecret := pick(r, true, true, false), pick(r, true, false)
	n := neighbour{detail: fmt.Sprintf("own Service: %t, trusts the Secret's CA: %t", ownService, followsSecret)}
	if ownService {
		n.prepare = func(s *site) error { return s.alsoServe(secondService + "." + s.app.Namespace + ".svc") }
		n.beforeBreak = (*site).addSecondService
	}
	n.afterBreak = func(s *site, ctx context.Context) error {
		caBundle, secret := s.Fixture.CA.CertPEM, s.secret()
		if err := s.others.Get(ctx, secret); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if followsSecret {
			caBundle = slices.Concat(caBundle, secret.Data[s.app.CAKey])
		}
		if ownService {
			return s.addSecondHook(ctx, secondService, 443, caBundle)
		}
		service := s.service()
		if err := s.others.Get(ctx, service); err != nil {
			return err
		}
		return s.addSecondHook(ctx, service.Name, service.Spec.Ports[0].Port, caBundle)
	}
	return n
}

func drawOwner(owner schema.GroupVersionKind, owned func(*site) *unstructured.Unstructured) func(*rand.Rand) neighbour {
	return func(r *rand.Rand) neighbour {
		controller := pick(r, true, true, false)
		return neighbour{
			detail:     fmt.Sprintf("controller: %t", controller),
			afterBreak: func(s *site, ctx context.Context) error { return s.addOwner(ctx, owner, controller, owned(s)) },
		}
	}
}

func drawBudget(r *rand.Rand) neighbour {
	spare := r.IntN(2)
	return neighbour{
		detail: fmt.Sprintf("%d to spare", spare),
		prepare: func(s *site) error {
			if onNodeAddress(s.Scenario) && spare > 0 {
				return errUnfit
			}
			s.Fixture.Deployment.Spec.Replicas = new(max(s.app.Replicas, int32(1+spare)))
			return nil
		},
		afterBreak: func(s *site, ctx context.Context) error { return s.addBudget(ctx, max(int(s.app.Replicas)-spare, 1)) },
	}
}

func drawPause(r *rand.Rand) neighbour {
	staged := pick(r, true, true, false)
	n := neighbour{detail: fmt.Sprintf("staged template: %t", staged), afterBreak: func(s *site, ctx context.Context) error { return s.pause(ctx, staged) }}
	if staged {
		n.beforeVerify = func(s *site, ctx context.Context) error {
			return edit(ctx, s, s.deployment(), func(deployment *appsv1.Deployment) { unstage(&deployment.Spec.Template.Spec) })
		}
	}
	return n
}

func drawLookAlike(r *rand.Rand) neighbour {
	suffix := pick(r, "-canary", "-old", "2")
	return neighbour{detail: "NAME" + suffix, beforeBreak: func(s *site, ctx context.Context) error { return s.addLookAlike(ctx, suffix) }}
}

func drawVariables(r *rand.Rand) neighbour {
	variables := some(r, lookAlikeVariables)
	var names []string
	for _, variable := range variables {
		names = append(names, variable.Name)
	}
	return neighbour{detail: strings.Join(names, ", "), prepare: func(s *site) error {
		s.Fixture.Container().Env = slices.Concat(variables, s.Fixture.Container().Env)
		return nil
	}}
}
