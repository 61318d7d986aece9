package node

import (
	"crypto/sha256"
	"fmt"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/harness"
)

const (
	// registry does not exist. Its images are loaded onto nodes, never pulled.
	registry = "tenterhook.local"
	// pullBackOff is how long ErrImagePull shows before ImagePullBackOff.
	pullBackOff = time.Second
)

func imageID(image string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(image))) }

// admitImages holds back a pod that a real node might run, but this one cannot.
func (w *worker) admitImages() bool {
	admitted := true
	for _, c := range w.containers {
		c.waiting = nil
		if w.refuseImage(c) {
			admitted = false
		}
	}
	return admitted
}

func (w *worker) refuseImage(c *container) bool {
	if strings.HasPrefix(c.spec.Image, registry+"/") {
		return false
	}
	message := fmt.Sprintf("The local back end runs only tenterhook's fixture images; use --backend kind to run %q", c.spec.Image)
	c.wait(harness.UnsupportedImage, message)
	w.warnThrottled(w.node.kubelet, w.subject(c), harness.UnsupportedImage, message)
	return true
}

// pull reports whether a node that had the fixture images loaded could start
// the container.
func (w *worker) pull(c *container) bool {
	image := c.spec.Image
	_, present := server.Images()[image]
	switch {
	case present && c.spec.ImagePullPolicy != corev1.PullAlways:
		return true
	case w.refuseImage(c):
		return false
	case c.spec.ImagePullPolicy == corev1.PullNever:
		c.wait("ErrImageNeverPull", fmt.Sprintf("Container image %q is not present with pull policy of Never", image))
		w.warnThrottled(w.node.kubelet, w.subject(c), c.waiting.Reason, c.waiting.Message)
		return false
	}
	if c.pullImage != image {
		c.pullImage, c.pullFailed = image, time.Now()
		w.event(c, "Pulling", fmt.Sprintf("Pulling image %q", image))
	}
	why := pullError(image)
	w.warnThrottled(w.node.kubelet, w.subject(c), "Failed", fmt.Sprintf("Failed to pull image %q: %s", image, why))
	if next := c.pullFailed.Add(pullBackOff); time.Now().Before(next) {
		c.wait("ErrImagePull", why)
		w.wakeAt(next)
	} else {
		c.wait("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q: ErrImagePull: %s", image, why))
	}
	w.warnThrottled(w.node.kubelet, w.subject(c), "Failed", "Error: "+c.waiting.Reason)
	return false
}

// pullError is containerd's.
func pullError(image string) string {
	if !strings.Contains(path.Base(image), ":") {
		image += ":latest"
	}
	return fmt.Sprintf("failed to pull and unpack image %[1]q: failed to resolve reference %[1]q: failed to do request: dial tcp: lookup %[2]s: no such host", image, registry)
}
