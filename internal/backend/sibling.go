package backend

import (
	"crypto/x509"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// Sibling returns the workload behind another Service that a certificate is for.
func (f *Facts) Sibling(cert *x509.Certificate) *snapshot.Workload {
	for _, service := range f.Namespace.Services {
		if service == f.Service || !ForService(service, cert) {
			continue
		}
		for _, w := range WorkloadsBehind(f.Namespace, service) {
			if !slices.Contains(f.Workloads, w) {
				return w
			}
		}
	}
	return nil
}

// SharedImage finds the container that runs the same image as the sibling, under
// any name. Where sidecars are shared too, it is the one with the webhook's port.
func (f *Facts) SharedImage(sibling *snapshot.Workload) (*snapshot.Workload, *snapshot.Container) {
	imageIDs := func(w *snapshot.Workload, container string) (ids []string) {
		for _, pod := range PodsOf(f.Namespace, w) {
			for _, status := range pod.Statuses {
				if status.ImageID != "" && (container == "" || status.Name == container) {
					ids = append(ids, status.ImageID[strings.LastIndex(status.ImageID, "@")+1:])
				}
			}
		}
		return ids
	}
	target, _ := f.TargetPort()
	for _, w := range f.Workloads {
		containers := w.Template.Containers
		serving := max(0, slices.IndexFunc(containers, func(c snapshot.Container) bool {
			return slices.Contains(podspec.ContainerPorts(&c), podspec.Target(&w.Template, target))
		}))
		container := &containers[serving]
		if podspec.Runs(&sibling.Template, container.Image) ||
			slices.ContainsFunc(imageIDs(w, container.Name), func(id string) bool { return slices.Contains(imageIDs(sibling, ""), id) }) {
			return w, container
		}
	}
	return nil, nil
}

// OtherProgram is the newest revision in which a container ran something else than now,
// or nil. Another tag of the same image does not count.
func OtherProgram(w *snapshot.Workload, container *snapshot.Container) *snapshot.Revision {
	for i, revision := range w.Revisions {
		if image := revision.Images[container.Name]; image != "" && program(image) != program(container.Image) {
			return &w.Revisions[i]
		}
	}
	return nil
}

// program is an image without its registry, tag and digest.
func program(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if host, rest, ok := strings.Cut(image, "/"); ok && strings.ContainsAny(host, ".:") {
		image = rest
	}
	image, _, _ = strings.Cut(image, ":")
	return image
}
