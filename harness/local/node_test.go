package local

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/scenarios"
)

const plain = `containers: [{name: c, image: "${IMAGE}", args: [--plain-http]}]`

func TestVolumeTypes(t *testing.T) {
	s := newSpace(t)
	s.createCertificate("s", "cert", "key")
	secret := &corev1.Secret{ObjectMeta: s.meta("s")}
	s.must(s.kube.Get(s.ctx, secret))
	s.must(s.kube.Create(s.ctx, &corev1.ConfigMap{ObjectMeta: s.meta("m"), Data: map[string]string{"tls.crt": string(secret.Data["cert"])}}))
	const whole = `{name: v, mountPath: /certs}`
	for name, c := range map[string]struct{ volume, mounts, log string }{
		"items":     {`secret: {secretName: s, items: [{key: cert, path: tls.crt}, {key: key, path: tls.key}]}`, whole, "over HTTPS"},
		"projected": {`projected: {sources: [{configMap: {name: m}}, {secret: {name: s, items: [{key: key, path: tls.key}]}}, {secret: {name: none, optional: true}}]}`, whole, "over HTTPS"},
		"sub-path":  {`secret: {secretName: s}`, `{name: v, mountPath: /certs/tls.crt, subPath: cert}, {name: v, mountPath: /certs/tls.key, subPath: key}`, "over HTTPS"},
		"optional":  {`secret: {secretName: none, optional: true}`, whole, "open /certs/tls.crt: no such file"},
		"empty":     {`emptyDir: {}`, whole, "open /certs/tls.crt: no such file"},
		"config":    {`configMap: {name: m}`, whole, "open /certs/tls.key: no such file"},
		"downward":  {`downwardAPI: {items: [{path: tls.crt, fieldRef: {fieldPath: metadata.labels}}, {path: tls.key, fieldRef: {fieldPath: metadata.name}}]}`, whole, "failed to find any PEM data"},
	} {
		s.createPod(name, fmt.Sprintf(`volumes: [{name: v, %s}, {name: unused, secret: {secretName: none}}],
  containers: [{name: c, image: "${IMAGE}", args: [--cert-dir, /certs], volumeMounts: [%s]}]`, c.volume, c.mounts))
		s.awaitLog(name, corev1.PodLogOptions{}, c.log)
	}
}

func TestLateSecret(t *testing.T) {
	s := newSpace(t)
	s.createPod("p", `volumes: [{name: v, secret: {secretName: late, items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]}}],
  containers: [{name: c, image: "${IMAGE}", args: [--cert-dir=/c], volumeMounts: [{name: v, mountPath: /c}]}]`)
	s.awaitEvent(`p FailedMount: MountVolume.SetUp failed for volume "v" : secret "late" not found`)
	s.awaitLog("p", corev1.PodLogOptions{}, `container \\"c\\" in pod \\"p\\" is waiting to start: ContainerCreating`)
	s.createCertificate("late", "tls.crt", "other")
	s.awaitEvent(`references non-existent secret key: tls.key`)
	s.must(s.kube.Delete(s.ctx, &corev1.Secret{ObjectMeta: s.meta("late")}))
	s.createCertificate("late", "tls.crt", "tls.key")
	s.awaitPod("p", ready)
}

func TestCrashLoopSeesMountUpdates(t *testing.T) {
	s := newSpace(t)
	s.createPod("p", `volumes: [{name: v, secret: {secretName: late, optional: true}}],
  containers: [{name: c, image: "${IMAGE}", args: [--cert-dir=/c], volumeMounts: [{name: v, mountPath: /c}]}]`)
	s.awaitPod("p", `"lastState":{"terminated":{.*"exitCode":1,.*"message":"back-off 10s restarting failed container=c .*"reason":"CrashLoopBackOff".*"phase":"Running"`)
	s.awaitEvent(`p BackOff: Back-off restarting failed container c in pod p_`)
	s.createCertificate("late", "tls.crt", "tls.key")
	s.awaitPod("p", ready)
	s.awaitLog("p", corev1.PodLogOptions{Previous: true}, "no such file")
	s.awaitLog("p", corev1.PodLogOptions{}, `^[^\n]*over HTTPS`)
}

func TestEnvironment(t *testing.T) {
	s := newSpace(t)
	s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {A: a}}`)
	s.create(`{apiVersion: v1, kind: Service, metadata: {name: my-db}, spec: {ports: [{port: 5432}]}}`)
	// The server quotes an argument that it does not know.
	s.createPod("p", `restartPolicy: Never, containers: [{name: c, image: "${IMAGE}", command: [/webhook, "$(M_A) $(ALL) $(NONE) $(MY_DB_SERVICE_PORT)"],
  resources: {limits: {memory: 64Mi}}, envFrom: [{prefix: M_, configMapRef: {name: m}}, {secretRef: {name: none, optional: true}}], env: [
  {name: B, valueFrom: {secretKeyRef: {name: late, key: b}}},
  {name: NONE, valueFrom: {configMapKeyRef: {name: m, key: none, optional: true}}},
  {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}},
  {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}},
  {name: MB, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}},
  {name: ALL, value: "$(B) $(APP) $(IP) $(MB)"}]}]`)
	s.awaitPod("p", `secret \\"late\\" not found","reason":"CreateContainerConfigError"`)
	s.create(`{apiVersion: v1, kind: Secret, metadata: {name: late}, stringData: {b: b}}`)
	pod := s.awaitPod("p", `"phase":"Failed"`)
	s.awaitLog("p", corev1.PodLogOptions{}, `"a b p `+pod.Status.PodIP+` 64 \$\(NONE\) 5432"`)
}

func TestServiceAccountIsSubjectToRBAC(t *testing.T) {
	s := newSpace(t)
	s.createCertificate("webhook-certs", "tls.crt", "tls.key")
	s.createPod("p", `containers: [{name: c, image: "`+server.ServingImage+`"}]`)
	s.awaitLog("p", corev1.PodLogOptions{}, `User "system:serviceaccount:`+s.namespace+`:default" cannot get`)
	s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b},
  roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: ServiceAccount, name: default, namespace: "${NAMESPACE}"}]}`)
	s.awaitLog("p", corev1.PodLogOptions{}, "over HTTPS")
}

func TestPodsThatCannotRun(t *testing.T) {
	s := newSpace(t)
	for name, c := range map[string]struct{ spec, status, event string }{
		"tag":      {`containers: [{name: c, image: "tenterhook.local/webhook:v9"}]`, `"ImagePullBackOff".*"Pending"`, "Failed: Error: ErrImagePull"},
		"always":   {`containers: [{name: c, image: "${IMAGE}", imagePullPolicy: Always}]`, `"ImagePullBackOff"`, "Failed: Failed to pull image"},
		"never":    {`containers: [{name: c, image: "tenterhook.local/x:1", imagePullPolicy: Never}]`, `"ErrImageNeverPull"`, "ErrImageNeverPull"},
		"foreign":  {`containers: [{name: c, image: nginx}]`, `"UnsupportedImage".*"Pending"`, "UnsupportedImage: .*--backend kind"},
		"command":  {`containers: [{name: c, image: "${IMAGE}", command: [/manager]}]`, `"exitCode":128.*"StartError"`, "Failed: .*stat /manager"},
		"selector": {`nodeSelector: {disk: ssd}, ` + plain, `"reason":"Unschedulable","status":"False","type":"PodScheduled"`, "FailedScheduling: 0/1 nodes are available: 1 node.s. didn't match Pod's node affinity/selector"},
		"greedy":   {`containers: [{name: c, image: "${IMAGE}", resources: {requests: {cpu: 1000}}}]`, `"Unschedulable"`, "FailedScheduling: .*Insufficient cpu"},
		"init":     {`initContainers: [{name: i, image: "${IMAGE}"}], ` + plain, `"PodInitializing".*"CrashLoopBackOff".*"Pending"`, "BackOff"},
	} {
		s.createPod(name, c.spec)
		s.awaitPod(name, c.status)
		s.awaitEvent(name + " " + c.event)
		s.deletePod(name)
		s.awaitPod(name, gone)
	}
}

func TestProbes(t *testing.T) {
	s := newSpace(t)
	s.createCertificate("s", "tls.crt", "tls.key")
	s.createPod("p", `volumes: [{name: v, secret: {secretName: s}}],
  initContainers: [{name: once, image: "${IMAGE}", args: [--help]},
    {name: sidecar, image: "${IMAGE}", restartPolicy: Always, args: [--plain-http, --port=1], startupProbe: {tcpSocket: {port: 1}}}],
  containers: [
    {name: https, image: "${IMAGE}", args: [--cert-dir=/c, --metrics-port=2], volumeMounts: [{name: v, mountPath: /c}], readinessProbe: {httpGet: {scheme: HTTPS, port: 2, path: /metrics}}},
    {name: held, image: "${IMAGE}", args: [--enable-webhooks=false, --health-port=3, --hold-readiness], ports: [{name: health, containerPort: 3}],
      readinessProbe: {periodSeconds: 1, httpGet: {port: health, path: /readyz}}}]`)
	s.awaitEvent("p Unhealthy: Readiness probe failed: HTTP probe failed with statuscode: 503")
	s.awaitPod("p", `containers with unready status: \[held\]`)
	s.must(s.api.CoreV1().RESTClient().Post().Namespace(s.namespace).Resource("pods").Name("p:3").SubResource("proxy").Suffix("release").Do(s.ctx).Error())
	s.awaitPod("p", ready)

	s.createPod("dead", `containers: [{name: c, image: "${IMAGE}", args: [--plain-http], livenessProbe: {periodSeconds: 1, failureThreshold: 1, tcpSocket: {port: 1}}}]`)
	s.awaitEvent(`dead Unhealthy: Liveness probe failed: dial tcp 10.244.\d+.\d+:1: connect: connection refused`)
	s.awaitPod("dead", `"restartCount":[1-9]`)
}

func TestNodePorts(t *testing.T) {
	s := newSpace(t)
	const declared = `hostNetwork: true, containers: [{name: c, image: "${IMAGE}", args: [--plain-http, --port=7001], ports: [{containerPort: 7001}]}]`
	s.createPod("first", declared)
	if pod := s.awaitPod("first", ready); pod.Status.PodIP != pod.Status.HostIP {
		t.Errorf("pod at %s on a node at %s", pod.Status.PodIP, pod.Status.HostIP)
	}
	s.createPod("second", declared)
	s.awaitPod("second", "didn't have free ports")
	s.deletePod("first")
	s.awaitPod("second", ready)
	s.awaitLog("second", corev1.PodLogOptions{}, "serving webhooks")

	s.create(`{apiVersion: v1, kind: Pod, metadata: {name: shared, annotations: {` + scenarios.SharedAddressAnnotation + `: "true"}},
  spec: {containers: [{name: c, image: "${IMAGE}", args: [--plain-http, --port=7001]}]}}`)
	s.awaitLog("shared", corev1.PodLogOptions{}, "listen tcp :7001: bind: address already in use")
	s.deletePod("second")
	s.awaitLog("shared", corev1.PodLogOptions{}, "serving webhooks")
	s.deletePod("shared")
	s.awaitPod("shared", gone)
}

func TestWorkloads(t *testing.T) {
	s := newSpace(t)
	for _, kind := range []string{"StatefulSet", "DaemonSet", "Deployment"} {
		name := strings.ToLower(kind)
		s.create(fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s},
  spec: {selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}}, spec: {%s}}}}`, kind, name, plain))
		s.awaitText(`"(readyReplicas|numberReady)":1`, s.api.AppsV1().RESTClient().Get().Namespace(s.namespace).Resource(name+"s").Name(name).SetHeader("Accept", "application/json").DoRaw)
	}
	s.create(`{apiVersion: batch/v1, kind: Job, metadata: {name: job},
  spec: {template: {spec: {restartPolicy: OnFailure, containers: [{name: c, image: "${IMAGE}", args: [--help]}]}}}}`)
	s.awaitEvent("job Completed")

	first := s.awaitPod("statefulset-0", ready)
	s.deletePod(first.Name)
	s.await(func(context.Context) error {
		if s.awaitPod(first.Name, ready).UID == first.UID {
			return fmt.Errorf("%s has not been replaced", first.Name)
		}
		return nil
	})
	s.must(s.api.AppsV1().StatefulSets(s.namespace).Delete(s.ctx, "statefulset", metav1.DeleteOptions{}))
	s.awaitPod(first.Name, gone)
	s.must(s.api.CoreV1().Namespaces().Delete(s.ctx, s.namespace, metav1.DeleteOptions{}))
	s.awaitText("not found", s.api.CoreV1().RESTClient().Get().Resource("namespaces").Name(s.namespace).DoRaw)
}

func TestImageChangeRestartsInPlace(t *testing.T) {
	s := newSpace(t)
	s.createPod("p", plain)
	pod := s.awaitPod("p", ready)
	before := pod.Status.ContainerStatuses[0].ImageID
	s.must(s.kube.Update(s.ctx, pod, func() error {
		pod.Spec.Containers[0].Image = server.NetIstioImage
		return nil
	}))
	if after := s.awaitPod("p", `"restartCount":1`).Status.ContainerStatuses[0].ImageID; after == before || after == "" {
		t.Errorf("imageID went from %q to %q", before, after)
	}
}

func TestLogs(t *testing.T) {
	s := newSpace(t)
	s.createPod("p", `containers: [{name: c, image: "${IMAGE}", args: [--plain-http, --health-port=1]}]`)
	s.awaitLog("p", corev1.PodLogOptions{}, `^(.*serving.*\n){2}$`)
	s.awaitLog("p", corev1.PodLogOptions{TailLines: new(int64(1)), Timestamps: true}, `^\d{4}-\S+Z .*serving.*\n$`)
	s.awaitLog("p", corev1.PodLogOptions{TailLines: new(int64(0))}, `^$`)
	s.awaitLog("p", corev1.PodLogOptions{LimitBytes: new(int64(4))}, `^\d{4}$`)
	s.awaitLog("p", corev1.PodLogOptions{SinceTime: new(metav1.Unix(1<<33, 0))}, `^$`)
	s.awaitLog("p", corev1.PodLogOptions{Previous: true}, `previous terminated container .* not found`)

	s.createPod("talker", `containers: [{name: c, image: "`+server.ServingImage+`"}]`)
	s.awaitPod("talker", ready)
	stream, err := s.api.CoreV1().Pods(s.namespace).GetLogs("talker", &corev1.PodLogOptions{Follow: true, TailLines: new(int64(0))}).Stream(s.ctx)
	s.must(err)
	defer stream.Close()
	if line, err := bufio.NewReader(stream).ReadString('\n'); !strings.Contains(line, "will retry") {
		t.Errorf("followed %q, %v", line, err)
	}
	s.deletePod("talker")
	_, err = io.ReadAll(stream)
	s.must(err)
}

// BenchmarkPods measures a Deployment of 300 pods, from creation until ready.
func BenchmarkPods(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		s := newSpace(b)
		b.StartTimer()
		s.create(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: d},
  spec: {replicas: 300, selector: {matchLabels: {app: d}}, template: {metadata: {labels: {app: d}}, spec: {` + plain + `}}}}`)
		s.must(kube.Await(s.ctx, func(ctx context.Context) error {
			d := &appsv1.Deployment{ObjectMeta: s.meta("d")}
			if err := s.kube.Get(ctx, d); err != nil || d.Status.ReadyReplicas == 300 {
				return err
			}
			return fmt.Errorf("%d pods are ready", d.Status.ReadyReplicas)
		}))
	}
}
