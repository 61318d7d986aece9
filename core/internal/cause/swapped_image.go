package cause

import (
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

var swappedImage = &Cause{
	ID: "swapped-image", Family: Impostor,
	Title:       "The workload runs a sibling's image",
	Explanation: "An image override put another component's program into the webhook's Deployment. Service, Secret and pods all look right, but that program serves its own certificate. A new certificate would only hide that the wrong program answers.",
	Tell:        "The Service's endpoints are the right pods, and they run the same image as the workload that the certificate is for.",
	Repair:      "Sets the image back to that of an earlier revision. On a fresh install nothing names it, and an owner would put its own back, so those need --set image=REF.",
	Symptoms:    Weights{symptom.WrongName: 6},
	Clues:       []symptom.Clue{symptom.SiblingName, symptom.ImageOverride},
	check:       checkSwappedImage,
}

func checkSwappedImage(q *input) *Finding {
	cert := q.ForeignCertificate()
	if cert == nil || q.borrowed() {
		return nil
	}
	sibling := q.sibling(cert)
	if sibling == nil || q.sharedMount(sibling) != "" {
		return nil
	}
	w, container := q.sharedImage(sibling)
	if container == nil {
		return nil
	}
	f := found("%s runs the image of its sibling %s, so it serves the sibling's certificate.", w, sibling.Name)
	switch {
	case q.Secret != nil && q.Secret.Holds(q.Served):
		f.because("%s presents the certificate in Secret %s", q.Answers[0].Who(), q.Secret.Name)
	case q.Served != nil:
		f.because("%s", describe(q.Answers[0]))
	}
	f.because("both %s and %s run %s", w.Name, sibling.Name, container.Image)

	var earlier string
	for _, revision := range w.Revisions {
		// Another tag of the same wrong program is no way back.
		if image := revision.Images[container.Name]; image != "" && program(image) != program(container.Image) {
			f.because("revision %d ran %s", revision.Number, image)
			earlier = image
			break
		}
	}
	return f.repairedBy(q.remedy.SetImage(w, container, earlier, sibling))
}

// sharedImage finds the container that runs the same image as the sibling, under
// any name. Where sidecars are shared too, it is the one with the webhook's port.
func (q *input) sharedImage(sibling *snapshot.Workload) (*snapshot.Workload, *snapshot.Container) {
	imageIDs := func(w *snapshot.Workload, container string) (ids []string) {
		for _, pod := range q.Namespace.PodsOf(w) {
			for _, status := range pod.Statuses {
				if status.ImageID != "" && (container == "" || status.Name == container) {
					ids = append(ids, status.ImageID[strings.LastIndex(status.ImageID, "@")+1:])
				}
			}
		}
		return ids
	}
	target, _ := q.TargetPort()
	for _, w := range q.Workloads {
		containers := w.Template.Containers
		serving := max(0, slices.IndexFunc(containers, func(c snapshot.Container) bool {
			return slices.Contains(c.AllPorts(), w.Template.Target(target))
		}))
		container := &containers[serving]
		if sibling.Template.Runs(container.Image) ||
			slices.ContainsFunc(imageIDs(w, container.Name), func(id string) bool { return slices.Contains(imageIDs(sibling, ""), id) }) {
			return w, container
		}
	}
	return nil, nil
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
