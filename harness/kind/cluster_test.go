package kind

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/images"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/internal/rundir"
	"github.com/tenterhook/tenterhook/internal/undertest"
)

// ownerVariable makes the test binary a program that starts a cluster and holds it.
const ownerVariable = "KIND_TEST_OWNER"

func TestMain(m *testing.M) {
	if os.Getenv(ownerVariable) == "" {
		os.Exit(m.Run())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	c, err := Backend{}.Start(ctx, spec())
	if err == nil {
		<-ctx.Done()
		err = c.Close(context.Background())
	}
	fmt.Println(err)
}

func spec() harness.ClusterSpec {
	return harness.ClusterSpec{Kubernetes: undertest.Kubernetes()}
}

func needDocker(t *testing.T) *WithT {
	undertest.NeedsCluster(t)
	if !undertest.OnKind() {
		t.Skip("needs Docker; run make test-docker")
	}
	return patient(t)
}

func patient(t *testing.T) *WithT {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(3 * time.Minute)
	g.SetDefaultEventuallyPollingInterval(pollInterval)
	return g
}

func TestCluster(t *testing.T) {
	g := needDocker(t)
	own := filepath.Join(t.TempDir(), "config")
	t.Setenv("KUBECONFIG", own)
	asked := spec()
	asked.APIServerFlags = map[string]string{"event-ttl": "7m0s"}
	started, err := Backend{}.Start(t.Context(), asked)
	g.Expect(err).NotTo(HaveOccurred())
	c := started.(*Cluster)
	defer c.Close(context.Background())

	t.Run("reports the server's version", func(t *testing.T) {
		NewWithT(t).Expect(c.client.Discovery().ServerVersion()).To(HaveField("GitVersion", "v"+c.Version()))
	})
	t.Run("passes flags to the API server", func(t *testing.T) {
		NewWithT(t).Expect(docker(t.Context(), "exec", c.controlPlanes[0].String(), "pgrep", "-a", "kube-apiserver")).To(ContainSubstring("--event-ttl=7m0s"))
	})
	t.Run("tells images apart", func(t *testing.T) { testImageIDs(t, c) })
	t.Run("loads the user's images", func(t *testing.T) { testLoadImages(t, c) })
	t.Run("cuts connections", func(t *testing.T) { testCutConnections(t, c) })
	t.Run("drops packets", func(t *testing.T) { testDropPackets(t, c) })
	t.Run("exports logs", func(t *testing.T) {
		g, dir := NewWithT(t), t.TempDir()
		g.Expect(c.ExportLogs(t.Context(), dir)).To(Succeed())
		g.Expect(os.ReadFile(filepath.Join(dir, c.nodes[0].String(), "kubelet.log"))).To(ContainSubstring("Started kubelet"))
	})
	t.Run("refuses an image whose tag lies", func(t *testing.T) {
		mislabelled := &Cluster{dir: c.dir, definition: c.definition, provider: c.provider, version: "1.2.3"}
		NewWithT(t).Expect(mislabelled.connect(t.Context())).To(MatchError(ContainSubstring("holds Kubernetes " + c.Version() + ", not 1.2.3")))
	})
	t.Run("looks inside an image with no version in its name", func(t *testing.T) {
		g := NewWithT(t)
		id, err := docker(t.Context(), "image", "inspect", "--format={{.Id}}", controlPlaneImage(c.definition))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(Backend{Image: id}.Resolve(t.Context(), "")).To(Equal(c.Version()))
	})
	t.Run("never adopts a namesake", func(t *testing.T) {
		g := NewWithT(t)
		namesake := &Cluster{dir: c.dir, definition: c.definition, provider: c.provider}
		g.Expect(namesake.create(t.Context())).To(MatchError(ContainSubstring("is already there")))
		g.Expect(namesake.watchdog).To(BeNil(), "Close would delete the containers")
	})

	g.Expect(c.Close(t.Context())).To(Succeed())
	g.Expect(c.Close(t.Context())).To(Succeed())
	g.Expect(containers(t.Context(), c.Name())).To(BeEmpty())
	g.Expect(processes(c.Name())).To(BeEmpty())
	g.Expect(c.dir.Path).NotTo(BeAnExistingFile())
	g.Expect(own).NotTo(BeAnExistingFile())
}

// running is an install whose hook has answered.
type running struct {
	*fixtures.Install
	client *kube.Client
}

func (r running) check(ctx context.Context) error { return r.Check(ctx, r.client) }

func (r running) pod(ctx context.Context, g *WithT) corev1.Pod {
	pods, err := r.client.Pods(ctx, r.App.Namespace, labels.Everything())
	g.Expect(pods, err).To(HaveLen(1))
	return pods[0]
}

func install(ctx context.Context, g *WithT, c *Cluster, apps ...fixtures.App) []running {
	client, err := kube.New(c.RESTConfig())
	g.Expect(err).NotTo(HaveOccurred())
	var all []running
	for _, app := range apps {
		built, err := app.Build(c.Image)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(built.Start(ctx, client)).To(Succeed())
		all = append(all, running{built, client})
	}
	for _, r := range all {
		g.Eventually(func() error { return client.RolledOut(ctx, r.App.Namespace) }).Should(Succeed())
		g.Expect(r.Register(ctx, client)).To(Succeed())
		g.Eventually(r.check).WithContext(ctx).Should(Succeed())
	}
	return all
}

func testImageIDs(t *testing.T, c *Cluster) {
	g, ids := patient(t), map[string]bool{}
	for _, r := range install(t.Context(), g, c,
		fixtures.App{Namespace: "plain"},
		fixtures.App{Namespace: "serving", Image: server.ServingImage},
		fixtures.App{Namespace: "net-istio", Image: server.NetIstioImage},
	) {
		ids[r.pod(t.Context(), g).Status.ContainerStatuses[0].ImageID] = true
	}
	g.Expect(ids).To(HaveLen(3))
}

func testLoadImages(t *testing.T, c *Cluster) {
	g, ctx := patient(t), t.Context()
	built, err := images.Build(ctx, runtime.GOARCH)
	g.Expect(err).NotTo(HaveOccurred())
	plain := built[slices.IndexFunc(built, func(image images.Image) bool { return image.Name == server.Image })]
	save := func(name string) string {
		file, err := os.Create(filepath.Join(t.TempDir(), "my image.tar"))
		g.Expect(err).NotTo(HaveOccurred())
		defer file.Close()
		plain.Name = name
		g.Expect(plain.Save(file)).To(Succeed())
		return file.Name()
	}
	inFile, inDocker := "tenterhook.local/in-file:1", "tenterhook.local/"+c.Name()+":1"
	g.Expect(docker(ctx, "load", "--input", save(inDocker))).Error().NotTo(HaveOccurred())
	defer func() { g.Expect(docker(ctx, "rmi", inDocker)).Error().NotTo(HaveOccurred()) }()

	g.Expect(c.LoadImages(ctx, save(inFile), inDocker)).To(Succeed())
	install(ctx, g, c, fixtures.App{Namespace: "in-file", Image: inFile}, fixtures.App{Namespace: "in-docker", Image: inDocker})

	g.Expect(c.LoadImages(ctx, "tenterhook.local/absent:1")).To(MatchError(ContainSubstring("build or pull it first")))
	g.Expect(c.LoadImages(ctx, "absent.tar")).To(MatchError(os.ErrNotExist))
	g.Expect(c.LoadImages(ctx, write(t, "notes.tar", "not an archive"))).To(MatchError(ContainSubstring("notes.tar")))
}

func testCutConnections(t *testing.T, c *Cluster) {
	g, ctx := patient(t), t.Context()
	both := install(ctx, g, c, fixtures.App{Namespace: "cut"}, fixtures.App{Namespace: "spared"})
	for _, r := range both {
		g.Expect(r.client.Update(ctx, r.Service, func() error {
			r.Service.Spec.Selector = map[string]string{"selects": "nothing"}
			return nil
		})).To(Succeed())
		g.Eventually(func() (string, error) {
			return docker(ctx, "exec", c.controlPlanes[0].String(), "iptables-save", "-t", "filter")
		}).Should(MatchRegexp(`"%s/\S+ has no endpoints"`, r.App.Namespace))
		g.Expect(r.check(ctx)).To(Succeed(), "a kept-alive connection hides the fault")
	}

	g.Expect(c.CutConnections(ctx, "cut")).To(Succeed())
	g.Expect(both[0].check(ctx)).To(MatchError(ContainSubstring("connection refused")))
	g.Expect(both[1].check(ctx)).To(Succeed())
}

func testDropPackets(t *testing.T, c *Cluster) {
	g, ctx := patient(t), t.Context()
	both := install(ctx, g, c, fixtures.App{Namespace: "dropped"}, fixtures.App{Namespace: "reached"})
	dropped := both[0]
	restore, err := c.DropPackets(ctx, "dropped")
	g.Expect(err).NotTo(HaveOccurred())

	// This takes the hook's timeout, in which probes would have failed too.
	g.Expect(dropped.check(ctx)).To(MatchError(MatchRegexp("deadline exceeded|i/o timeout|Timeout exceeded")))
	g.Expect(dropped.client.RolledOut(ctx, "dropped")).To(Succeed())
	g.Expect(c.client.CoreV1().Events("dropped").List(ctx, metav1.ListOptions{})).To(
		HaveField("Items", Not(ContainElement(HaveField("Message", MatchRegexp("probe failed.*(deadline|[Tt]imeout)"))))))
	g.Expect(both[1].check(ctx)).To(Succeed())

	g.Expect(restore(ctx)).To(Succeed())
	g.Expect(restore(ctx)).To(Succeed())
	g.Eventually(dropped.check).WithContext(ctx).Should(Succeed())
}

// processes lists the command lines that mention a text.
func processes(text string) ([]string, error) {
	all, err := exec.Command("ps", "-A", "-ww", "-o", "args=").Output()
	return slices.DeleteFunc(strings.Split(string(all), "\n"), func(line string) bool { return !strings.Contains(line, text) }), err
}

func TestSignalsLeaveNothing(t *testing.T) {
	needDocker(t)
	// Each moment is known by a command that kind is running.
	moments := map[string]string{"making the node": "docker run --name %s", "starting the control plane": "%s-control-plane kubeadm init"}
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		for moment, command := range moments {
			t.Run(sig.String()+" while "+moment, func(t *testing.T) { testSignal(t, sig, command) })
		}
	}
}

func testSignal(t *testing.T, sig syscall.Signal, command string) {
	g, ctx := patient(t), t.Context()
	g.SetDefaultEventuallyPollingInterval(10 * time.Millisecond)
	owner := exec.CommandContext(ctx, os.Args[0])
	owner.Env = append(os.Environ(), ownerVariable+"=1")
	owner.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var output strings.Builder
	owner.Stdout = &output
	g.Expect(owner.Start()).To(Succeed())

	// The watchdog is the owner's first child to name the cluster.
	var name string
	g.Eventually(func() string {
		line, _ := exec.Command("pgrep", "-P", fmt.Sprint(owner.Process.Pid), "-f", "watchdog").Output()
		args, _ := exec.Command("ps", "-ww", "-o", "args=", "-p", strings.TrimSpace(string(line))).Output()
		_, name, _ = strings.Cut(strings.TrimSpace(string(args)), clusterLabel+"=")
		return name
	}).ShouldNot(BeEmpty())
	dir, err := rundir.Cache("clusters", name)
	g.Expect(err).NotTo(HaveOccurred())
	defer os.RemoveAll(dir)
	// On a fast machine the node may be there before its command is seen.
	g.Eventually(func() bool {
		seen, _ := processes(fmt.Sprintf(command, name))
		later, _ := processes(name + "-control-plane kubeadm")
		return len(seen)+len(later) > 0
	}).Should(BeTrue())

	if sig == syscall.SIGKILL {
		g.Expect(owner.Process.Kill()).To(Succeed())
		g.Expect(owner.Wait()).NotTo(Succeed())
		g.Eventually(processes).WithArguments(name).Should(BeEmpty())
		g.Expect(dir).To(BeADirectory(), "for down to find")
	} else {
		// To the whole group, as a terminal sends it.
		g.Expect(syscall.Kill(-owner.Process.Pid, sig)).To(Succeed())
		g.Expect(owner.Wait()).To(Succeed())
		g.Expect(output.String()).To(Equal("interrupt signal received\n"))
		g.Expect(processes(name)).To(BeEmpty())
		g.Expect(dir).NotTo(BeAnExistingFile())
	}
	g.Consistently(containers, 2*time.Second, 250*time.Millisecond).WithArguments(ctx, name).Should(BeEmpty())
	g.Expect(Remove(ctx, name)).To(Succeed())
}
