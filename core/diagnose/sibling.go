package diagnose

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// The two causes here look the same from outside: the backend's own pods serve
// the certificate of a sibling.

// sibling returns the workload behind another Service that a certificate is for.
func (q *inquiry) sibling(cert *x509.Certificate) *snapshot.Workload {
	for _, service := range q.Namespace.Services {
		if service == q.Service || cert.VerifyHostname(service.Ref(0).Host()) != nil {
			continue
		}
		for _, w := range q.Namespace.Behind(service) {
			if !slices.Contains(q.Workloads, w) {
				return w
			}
		}
	}
	return nil
}

// borrowed reports whether the backend's own spec asks for a Secret that holds
// another's certificate.
func (q *inquiry) borrowed() bool {
	s := q.Secret
	return s != nil && s.Chain != nil && !q.ForHost(s.Chain[0]) && q.sibling(s.Chain[0]) != nil &&
		(s.Mount != nil || slices.Contains(q.Spec().Mentions, s.Name))
}

// copied reports whether a borrowed certificate is only a copy: the sibling takes
// its own from another Secret.
func (q *inquiry) copied() bool {
	s := q.Secret
	theirs := &q.sibling(s.Chain[0]).Template
	if s.Mount == nil || theirs.Uses(s.Name) {
		return false
	}
	return slices.ContainsFunc(theirs.Mounts, func(m snapshot.Mount) bool {
		secret := q.Namespace.Secret(m.Secret)
		return secret != nil && q.ForAnotherService(secret.Certificates())
	})
}

// sharedMount names a certificate Secret that could not be read, and that both the
// backend and a sibling mount.
func (q *inquiry) sharedMount(sibling *snapshot.Workload) string {
	if spec := q.Spec(); spec != nil && sibling != nil {
		for _, mount := range spec.Mounts {
			if mount.Purpose >= snapshot.ForTLS && q.Namespace.Secret(mount.Secret) == nil && sibling.Template.Mount(mount.Secret) != nil {
				return mount.Secret
			}
		}
	}
	return ""
}

var swappedImage = &Cause{
	ID: SwappedImage, Family: Impostor,
	Title:       "The workload runs a sibling's image",
	Explanation: "An image override put another component's program into the webhook's Deployment. Service, Secret and pods all look right, but that program serves its own certificate. A new certificate would only hide that the wrong program answers.",
	Tell:        "The Service's endpoints are the right pods, and they run the same image as the workload that the certificate is for.",
	Repair:      "Sets the image back to that of an earlier revision. On a fresh install nothing names it, and an owner would put its own back, so those need --set image=REF.",
	Symptoms:    Weights{symptom.WrongName: 6},
	Clues:       []symptom.Clue{symptom.SiblingName, symptom.ImageOverride},
	check:       checkSwappedImage,
}

func checkSwappedImage(q *inquiry) *Finding {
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

	image, verb := q.answers.Set[plan.SetImage], "to"
	for _, revision := range w.Revisions {
		// Another tag of the same wrong program is no way back.
		if earlier := revision.Images[container.Name]; earlier != "" && program(earlier) != program(container.Image) {
			f.because("revision %d ran %s", revision.Number, earlier)
			if image == "" {
				image, verb = earlier, "back to"
			}
			break
		}
	}
	p := ask(plan.SetImage, "REF", "set container %s to its own image, which nothing in the cluster names", container.Name)
	if image != "" {
		var c changes
		q.roll(&c, w, replace(containerPath(container).Field("image"), container.Image, image))
		p = plan.Plan{Summary: fmt.Sprintf("set container %s %s %s", container.Name, verb, image), Changes: c, Requested: verb == "to"}
	}
	p.Lasting = lastingImage(w, sibling, container.Image)
	if w.Owner != nil && image != "" && !p.Requested {
		onRequest := ask(plan.SetImage, image, "%s, until its owner writes it again", p.Summary)
		onRequest.Next = fmt.Sprintf("set the image to %s in %s", image, p.Lasting)
		p = either(p, onRequest)
	}
	return f.repairedBy(p)
}

// sharedImage finds the container that runs the same image as the sibling, under
// any name. Where sidecars are shared too, it is the one with the webhook's port.
func (q *inquiry) sharedImage(sibling *snapshot.Workload) (*snapshot.Workload, *snapshot.Container) {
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

// lastingImage names the owner's field that holds the wrong image. The sibling's
// own field holds the same one, rightly.
func lastingImage(w, sibling *snapshot.Workload, image string) string {
	if w.Owner == nil {
		return lasting(w.Meta)
	}
	fields := snapshot.Filter(w.Owner.ImageFields[image], func(field string) bool {
		if strings.Contains(w.Name, sibling.Name) {
			return strings.Contains(field, w.Name)
		}
		return !strings.Contains(field, sibling.Name)
	})
	if len(fields) == 0 {
		return lastingFor(w)
	}
	return w.Owner.String() + ", " + prose.List(fields)
}

var certSecretShared = &Cause{
	ID: CertSecretShared, Family: Certificate,
	Title:       "Two backends share one certificate Secret",
	Explanation: "Two products with the same default Secret name were installed in one namespace, and the certificate is valid for only one of their Services.",
	Tell:        "Both workloads mount the same Secret.",
	Repair:      "Gives the workload a Secret of its own: an existing one that verifies, or a new one. The sibling's is left alone.",
	Symptoms:    Weights{symptom.WrongName: 4},
	Clues:       []symptom.Clue{symptom.SiblingName},
	check: func(q *inquiry) *Finding {
		if cert := q.ForeignCertificate(); cert != nil && q.sharedMount(q.sibling(cert)) != "" {
			sibling := q.sibling(cert)
			return found("%s serves the certificate of %s, and both mount Secret %s.", q.Subject(), sibling, q.sharedMount(sibling)).
				because("the certificate is %s", prose.ValidFor(cert)).
				repairedBy(byHand("give %s a certificate Secret of its own", q.Subject()))
		}
		if !q.borrowed() || q.Working || q.copied() {
			return nil
		}
		s, sibling := q.Secret, q.sibling(q.Secret.Chain[0])
		return found("%s takes its certificate from Secret %s, which is that of %s.", q.Subject(), s.Name, sibling).
			because("the certificate there is %s", prose.ValidFor(s.Chain[0])).
			repairedBy(q.separate())
	},
}

// separate moves the backend to a Secret of its own.
func (q *inquiry) separate() plan.Plan {
	shared := q.Secret
	if shared.Mount == nil || shared.Split || shared.CertKey == shared.KeyKey || len(q.Mounters()) != 1 {
		return byHand("give %s a certificate Secret of its own", q.Subject())
	}
	field := podSpec.Field("volumes").Named(shared.Mount.Volume).Field("secret", "secretName")
	if source := shared.Mount.Source; source != nil {
		field = podSpec.Field("volumes").Named(shared.Mount.Volume).Field("projected", "sources").At(*source).Field("secret", "name")
	}
	w := q.Mounters()[0]
	for _, secret := range q.Namespace.Secrets {
		if own := q.OpenSecret(secret, shared.Mount); secret != shared.Secret && own.Chain != nil && own.CertKey == shared.CertKey && own.KeyKey == shared.KeyKey &&
			q.Verifies(own.Chain) {
			var c changes
			q.roll(&c, w, replace(field, shared.Name, own.Name))
			return plan.Plan{Summary: "mount Secret " + own.Name + " instead", Changes: c, Lasting: lastingFor(w)}
		}
	}
	name := q.Service.Name + "-own-tls"
	for q.Namespace.Secret(name) != nil {
		name += "-2"
	}
	own := &backend.ServingSecret{
		Secret: &snapshot.Secret{Meta: snapshot.Meta{Namespace: shared.Namespace, Name: name}, Absent: true},
		Mount:  shared.Mount, CertKey: shared.CertKey, KeyKey: shared.KeyKey,
	}
	return q.issue(own, true, replace(field, shared.Name, name))
}
