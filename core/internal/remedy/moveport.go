package remedy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// LeaveKubeletPort moves a workload's listener, and all that refers to it, to a free port.
func (r Planner) LeaveKubeletPort(w *snapshot.Workload) plan.Plan {
	port := r.FreePort(w)
	var edits []plan.Edit
	listens := false
	if w != nil {
		for _, container := range w.Template.Containers {
			listens = listens || slices.ContainsFunc(container.Listeners, func(l snapshot.Listener) bool { return l.Port == backend.KubeletPort })
			edits = append(edits, movePort(&w.Template, &container, backend.KubeletPort, port)...)
		}
	}
	if !listens {
		return ByHand("make the program listen on a free port such as %d, and move its containerPort, probes and the Service's targetPort there", port)
	}
	var c changes
	r.roll(&c, w, edits...)
	for _, service := range r.Namespace.Services {
		for i, servicePort := range service.Ports {
			if backend.Selects(service, w.PodLabels) && podspec.Target(&w.Template, servicePort.TargetPort) == backend.KubeletPort {
				c.patch(serviceObject(service), targetEdit(service, i, port))
			}
		}
	}
	return plan.Plan{
		Summary: fmt.Sprintf("move the listener, container port, probes and targetPort from %d to %d; a firewall must allow the new port", backend.KubeletPort, port),
		Changes: c, Lasting: lastingFor(w),
	}
}

// movePort edits every place where a container refers to a port. The new one gets no
// name: an installer merges ports by number, so its next apply brings the old one back
// beside it, and two of one name are invalid.
func movePort(spec *snapshot.PodSpec, container *snapshot.Container, from, to int32) []plan.Edit {
	var edits []plan.Edit
	at := containerPath(container)
	for _, listener := range container.Listeners {
		if listener.Port != from {
			continue
		}
		path := at.Field(listener.Field).At(listener.Index)
		if listener.Field == "env" {
			path = at.Field("env").Named(listener.Name).Field("value")
		}
		edits = append(edits, replace(path, listener.Text, strings.TrimSuffix(listener.Text, strconv.Itoa(int(from)))+strconv.Itoa(int(to))))
	}
	for i, port := range container.Ports {
		if port.ContainerPort == from {
			edits = append(edits, replace(at.Field("ports").At(i).Field("containerPort"), from, to))
			if port.Name != "" {
				edits = append(edits, replace(at.Field("ports").At(i).Field("name"), port.Name, nil))
			}
		}
		if port.HostPort == from {
			edits = append(edits, replace(at.Field("ports").At(i).Field("hostPort"), from, to))
		}
	}
	for _, check := range container.Checks {
		if podspec.Target(spec, check.Port) == from {
			edits = append(edits, replace(at.Field(check.Probe, check.Handler, "port"), check.Port, to))
		}
	}
	return edits
}
