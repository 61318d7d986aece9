package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/harness/local/internal/network"
)

const apiServerPort = "443"

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand replaces $(VAR) where VAR is known, and $$ with $.
func expand(text string, env map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, ok := env[match[2:len(match)-1]]; ok {
			return value
		}
		return match
	})
}

func (w *worker) environment(ctx context.Context, spec *corev1.Container) (map[string]string, error) {
	env, err := w.serviceLinks()
	if err != nil {
		return nil, err
	}
	for _, from := range spec.EnvFrom {
		var data files
		if ref := from.SecretRef; ref != nil {
			data, err = w.read(ctx, source{secrets, ref.Name, ref.Optional})
		} else if ref := from.ConfigMapRef; ref != nil {
			data, err = w.read(ctx, source{configMaps, ref.Name, ref.Optional})
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			env[from.Prefix+key] = string(value)
		}
	}
	for _, variable := range spec.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			env[variable.Name] = expand(variable.Value, env)
		case from.FieldRef != nil:
			env[variable.Name] = w.field(from.FieldRef.FieldPath)
		case from.ResourceFieldRef != nil:
			env[variable.Name] = w.resourceField(spec.Name, from.ResourceFieldRef)
		case from.SecretKeyRef != nil:
			ref := from.SecretKeyRef
			err = w.setFromKey(ctx, env, variable.Name, source{secrets, ref.Name, ref.Optional}, ref.Key)
		case from.ConfigMapKeyRef != nil:
			ref := from.ConfigMapKeyRef
			err = w.setFromKey(ctx, env, variable.Name, source{configMaps, ref.Name, ref.Optional}, ref.Key)
		}
		if err != nil {
			return nil, err
		}
	}
	return env, nil
}

func (w *worker) setFromKey(ctx context.Context, env map[string]string, name string, from source, key string) error {
	data, err := w.read(ctx, from)
	if err != nil {
		return err
	}
	if value, ok := data[key]; ok {
		env[name] = string(value)
	} else if !from.isOptional() {
		return specError(fmt.Sprintf("couldn't find key %s in %s %s/%s", key, from.kind(), w.namespace, from.name))
	}
	return nil
}

// serviceLinks matter because they collide: a Service named webhook sets
// WEBHOOK_PORT to a URL.
func (w *worker) serviceLinks() (map[string]string, error) {
	env := map[string]string{}
	link := func(service, ip, port string) {
		name := strings.ToUpper(strings.ReplaceAll(service, "-", "_"))
		env[name+"_SERVICE_HOST"], env[name+"_SERVICE_PORT"], env[name+"_PORT"] = ip, port, "tcp://"+net.JoinHostPort(ip, port)
	}
	link("kubernetes", network.APIServerIP, apiServerPort)
	if !ptr.Deref(w.pod.Spec.EnableServiceLinks, true) {
		return env, nil
	}
	services, err := w.node.services.Services(w.namespace).List(labels.Everything())
	for _, service := range services {
		if spec := service.Spec; spec.ClusterIP != "" && spec.ClusterIP != corev1.ClusterIPNone && len(spec.Ports) > 0 {
			link(service.Name, spec.ClusterIP, strconv.Itoa(int(spec.Ports[0].Port)))
		}
	}
	return env, err
}

// field is the downward API. The API server has refused any other path.
func (w *worker) field(path string) string {
	path, key, subscripted := strings.Cut(strings.TrimSuffix(path, "']"), "['")
	switch path {
	case "metadata.name":
		return w.name
	case "metadata.namespace":
		return w.namespace
	case "metadata.uid":
		return string(w.uid)
	case "spec.nodeName":
		return network.NodeName
	case "spec.serviceAccountName":
		return w.pod.Spec.ServiceAccountName
	case "status.hostIP", "status.hostIPs":
		return network.NodeIP
	case "status.podIP", "status.podIPs":
		return w.ip.String()
	}
	pairs := w.pod.Labels
	if path == "metadata.annotations" {
		pairs = w.pod.Annotations
	}
	if subscripted {
		return pairs[key]
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		lines = append(lines, fmt.Sprintf("%s=%q", key, pairs[key]))
	}
	return strings.Join(lines, "\n")
}

func (w *worker) resourceField(container string, ref *corev1.ResourceFieldSelector) string {
	container = cmp.Or(ref.ContainerName, container)
	kind, name, _ := strings.Cut(ref.Resource, ".")
	amounts := corev1.ResourceList{}
	for _, c := range w.containers {
		switch {
		case c.spec.Name != container:
		case kind == "requests":
			amounts = c.spec.Resources.Requests
		default:
			amounts = allocatable()
			maps.Copy(amounts, c.spec.Resources.Limits)
		}
	}
	amount, divisor := amounts[corev1.ResourceName(name)], 1000.0
	if !ref.Divisor.IsZero() {
		divisor = float64(ref.Divisor.MilliValue())
	}
	return strconv.FormatFloat(math.Ceil(float64(amount.MilliValue())/divisor), 'f', 0, 64)
}
