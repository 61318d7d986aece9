package kind

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/kind/pkg/apis/config/defaults"

	"github.com/tenterhook/tenterhook/harness"
	kindconfigs "github.com/tenterhook/tenterhook/kind-configs"
)

const header = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n"

func withoutDefaults(t *testing.T) {
	t.Setenv("TENTERHOOK_KIND_IMAGE", "")
	t.Setenv("TENTERHOOK_KIND_CONFIG", "")
}

func write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	NewWithT(t).Expect(os.WriteFile(path, []byte(content), 0o700)).To(Succeed())
	return path
}

func TestResolve(t *testing.T) {
	withoutDefaults(t)
	const mine = "localhost:5000/node:v1.33.4@sha256:0123"
	pinned := write(t, "pinned.yaml", header+"nodes: [{role: worker}, {image: 'node:v1.31.2'}]")
	for _, c := range []struct {
		backend             Backend
		asked, want, refuse string
	}{
		{want: harness.DefaultKubernetes},
		{asked: "v1.32.3", want: "1.32.3"},
		{asked: "1.33", want: "1.33.7"},
		{asked: "latest", want: strings.TrimPrefix(tagOf(defaults.Image), "v")},
		{asked: "1.99", refuse: "no node image is known for Kubernetes 1.99"},
		{asked: "newest", refuse: "is not a Kubernetes version"},
		{backend: Backend{Image: mine}, want: "1.33.4"},
		{backend: Backend{Image: mine}, asked: "1.33", want: "1.33.4"},
		{backend: Backend{Image: mine}, asked: "1.33.5", refuse: "holds Kubernetes 1.33.4, not 1.33.5"},
		{backend: Backend{Image: mine}, asked: "1.34", refuse: "holds Kubernetes 1.33.4, not 1.34"},
		{backend: Backend{Config: pinned}, want: "1.31.2"},
		{backend: Backend{Config: pinned, Image: mine}, want: "1.33.4"},
		{backend: Backend{Config: "absent.yaml"}, refuse: "absent.yaml: no such file"},
	} {
		g := NewWithT(t)
		got, err := c.backend.Resolve(t.Context(), c.asked)
		if c.refuse != "" {
			g.Expect(err).To(MatchError(ContainSubstring(c.refuse)), "%+v", c)
		} else {
			g.Expect(got, err).To(Equal(c.want), "%+v", c)
		}
	}
}

func TestParseBuild(t *testing.T) {
	for stamp, want := range map[string]string{
		"v1.34.3": "1.34.3", "v1.38.0-rc.1": "1.38.0-rc.1", "v1.34.3-dirty": "1.34.3",
		"v1.38.0-alpha.1.52+3f2a9c1": "1.38.0-alpha.1", "v1.34.3-7+3f2a9c1": "1.34.3",
	} {
		NewWithT(t).Expect(parseBuild(stamp)).To(HaveField("Exact", want))
	}
}

func TestDefinitionAsPeopleSaveIt(t *testing.T) {
	g := NewWithT(t)
	want, err := loadDefinition("")
	g.Expect(err).NotTo(HaveOccurred())
	for _, text := range []string{
		"\ufeff" + kindconfigs.Default,
		strings.ReplaceAll(kindconfigs.Default, "\n", "\r\n"),
		"---\n# nothing yet\n---\n" + kindconfigs.Default + "---\n",
	} {
		g.Expect(parseDefinition(strings.NewReader(text))).To(Equal(want))
	}
	for text, why := range map[string]string{
		"# nothing\n":                        "it is empty",
		"kind: Config\nclusters: []\n":       `it must have "kind: Cluster"`,
		header + "node: []\n":                "line 3: field node not found",
		header + "nodes:\n\t- role: worker":  "line 4",
		header + "nodes: [{role: worker}]":   "no control-plane node",
		header + "---\n" + header:            "more than one document",
		header + strings.Repeat("#\n", 1e06): "larger than 1 MiB",
	} {
		_, err := parseDefinition(strings.NewReader(text))
		g.Expect(err).To(MatchError(And(ContainSubstring(why), Not(ContainSubstring("\n")))))
	}
}

func TestOldKubeletsGetNoUnknownGate(t *testing.T) {
	g := NewWithT(t)
	g.Expect(kubeletPatches("1.31.4")).To(BeEmpty())
	g.Expect(kubeletPatches("1.34.3")).To(ConsistOf(ContainSubstring("featureGates")))
	g.Expect(kubeletPatches("1.37.0")).To(ConsistOf(Not(ContainSubstring("featureGates"))))
}

func TestWithoutDocker(t *testing.T) {
	withoutDefaults(t)
	stopped := write(t, "docker", "#!/bin/sh\necho 'Cannot connect to the Docker daemon' >&2\nexit 1\n")
	for path, why := range map[string]string{
		t.TempDir():           "docker is not on PATH",
		filepath.Dir(stopped): "Cannot connect to the Docker daemon",
	} {
		t.Setenv("PATH", path)
		_, err := Backend{}.Start(t.Context(), harness.ClusterSpec{})
		NewWithT(t).Expect(err).To(MatchError(And(ContainSubstring(why), ContainSubstring("--backend local"), Not(ContainSubstring("\n")))))
	}
}

func TestRemoveRefusesOtherClusters(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for _, name := range []string{"", "kind", "tenterhook", "tenterhook-kind-mine", "tenterhook-local-x7k2p9qd"} {
		NewWithT(t).Expect(Remove(t.Context(), name)).To(MatchError(ContainSubstring("was not made by tenterhook")))
	}
}

func TestAPIServerSockets(t *testing.T) {
	const listing = `0 0 172.18.0.2:40100 10.96.7.1:443 users:(("kube-apiserver",pid=431,fd=90))
0 0 10.244.0.1:40200 10.244.0.5:8081 users:(("kubelet",pid=539,fd=21))
0 0 [fc00::2]:40300 [fd00:10:96::7]:443 users:(("kube-apiserver",pid=431,fd=91))
0 0 172.18.0.2:40400 10.96.7.1:443`
	NewWithT(t).Expect(apiServerSockets(listing)).To(Equal([]socket{
		{netip.MustParseAddrPort("172.18.0.2:40100"), netip.MustParseAddrPort("10.96.7.1:443")},
		{netip.MustParseAddrPort("[fc00::2]:40300"), netip.MustParseAddrPort("[fd00:10:96::7]:443")},
	}))
}

func TestProbedPorts(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Ports:          []corev1.ContainerPort{{Name: "https", ContainerPort: 9443}, {Name: "health", ContainerPort: 8081}},
		StartupProbe:   &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{}}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromString("health")}}},
		LivenessProbe:  &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(9000)}}},
	}}}}
	NewWithT(t).Expect(probedPorts(pod)).To(Equal([]int32{8081, 9000}))
}
