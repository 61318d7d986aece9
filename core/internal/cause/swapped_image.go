package cause

import (
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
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

func checkSwappedImage(in *input) *Finding {
	cert := in.ForeignCertificate()
	if cert == nil || in.usesSiblingsSecret() {
		return nil
	}
	sibling := in.Sibling(cert)
	if sibling == nil || in.sharedMount(sibling) != "" {
		return nil
	}
	w, container := in.SharedImage(sibling)
	if container == nil {
		return nil
	}
	f := found("%s runs the image of its sibling %s, so it serves the sibling's certificate.", w, sibling.Name)
	switch {
	case in.Secret != nil && in.Secret.Holds(in.Served):
		f.because("%s presents the certificate in Secret %s", in.Answers[0].Who(), in.Secret.Name)
	case in.Served != nil:
		f.because("%s", describe(in.Answers[0]))
	}
	f.because("both %s and %s run %s", w.Name, sibling.Name, container.Image)

	var earlier string
	if revision := backend.OtherProgram(w, container); revision != nil {
		earlier = revision.Images[container.Name]
		f.because("revision %d ran %s", revision.Number, earlier)
	}
	return f.repairedBy(in.remedy.SetImage(w, container, earlier, sibling))
}
