package collect

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

func parseSpec(t *testing.T, text string) snapshot.PodSpec {
	t.Helper()
	var spec corev1.PodSpec
	if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
		t.Fatal(err)
	}
	return podSpecOf(&spec)
}

func TestMountsAreReadAsTheProgramWould(t *testing.T) {
	type want struct {
		purpose         snapshot.Purpose
		certKey, keyKey string
	}
	for name, c := range map[string]struct {
		container, volume string
		want              want
	}{
		"library default": {
			`volumeMounts: [{name: v, mountPath: /tmp/k8s-webhook-server/serving-certs}]`, `secret: {secretName: s}`, want{purpose: snapshot.ForWebhook},
		},
		"directory flag": {
			`args: [--cert-dir, /x/], volumeMounts: [{name: v, mountPath: /x}]`, `secret: {secretName: s}`, want{purpose: snapshot.ForServing},
		},
		"file flags": {
			`args: [-tlsCertFile=/x/a.pem, -tlsKeyFile=/x/b.pem, --client-ca-file=/x/c.pem], volumeMounts: [{name: v, mountPath: /x}]`,
			`secret: {secretName: s}`, want{snapshot.ForServing, "a.pem", "b.pem"},
		},
		"variables": {
			`env: [{name: TLS_CERT, value: /x/one}, {name: TLS_KEY, value: /x/two}], volumeMounts: [{name: v, mountPath: /x}]`,
			`secret: {secretName: s}`, want{snapshot.ForServing, "one", "two"},
		},
		"renamed items": {
			`args: [--cert-dir=/x], volumeMounts: [{name: v, mountPath: /x}]`,
			`secret: {secretName: s, items: [{key: root, path: ca.crt}, {key: public, path: tls.crt}, {key: private, path: tls.key}]}`,
			want{snapshot.ForServing, "public", "private"},
		},
		"projected into a folder": {
			`args: [--cert-dir=/x/y], volumeMounts: [{name: v, mountPath: /x}]`,
			`projected: {sources: [{configMap: {name: c}}, {secret: {name: s, items: [{key: a, path: y/tls.crt}, {key: b, path: y/tls.key}]}}]}`,
			want{snapshot.ForServing, "a", "b"},
		},
		"the CA in another folder": {
			`args: [--cert-dir=/x/tls], volumeMounts: [{name: v, mountPath: /x}]`,
			`secret: {secretName: s, items: [{key: a, path: tls/tls.crt}, {key: b, path: tls/tls.key}, {key: c, path: ca/ca.crt}]}`,
			want{snapshot.ForServing, "a", "b"},
		},
		"subPaths": {
			`args: [--cert-dir=/x], volumeMounts: [{name: v, mountPath: /x/tls.crt, subPath: a}, {name: v, mountPath: /x/tls.key, subPath: b}]`,
			`secret: {secretName: s}`, want{snapshot.ForServing, "a", "b"},
		},
		"one source for each file": {
			`args: [--cert-dir=/x], volumeMounts: [{name: v, mountPath: /x}]`,
			`projected: {sources: [{secret: {name: s, items: [{key: a, path: tls.crt}]}}, {secret: {name: s, items: [{key: b, path: tls.key}]}}]}`,
			want{snapshot.ForServing, "a", "b"},
		},
		"a sidecar that takes the CA comes first": {
			`volumeMounts: [{name: v, mountPath: /etc/ca/ca.crt, subPath: ca.crt}]}, ` +
				`{name: d, args: [--tls-cert=/x/a, --tls-key=/x/b], volumeMounts: [{name: v, mountPath: /x}]`,
			`secret: {secretName: s}`, want{snapshot.ForServing, "a", "b"},
		},
		"a client's pair in the same Secret": {
			`args: [--cert-dir=/x], volumeMounts: [{name: v, mountPath: /client/tls.crt, subPath: a}, {name: v, mountPath: /x}]`,
			`secret: {secretName: s}`, want{purpose: snapshot.ForServing},
		},
		"references to variables": {
			`args: ["--tls-cert=$(D)/$(NAME).crt", "--tls-key=/x/$(UNKNOWN).key"], env: [{name: D, value: /x}, {name: NAME, value: a}], volumeMounts: [{name: v, mountPath: /x}]`,
			`secret: {secretName: s}`, want{snapshot.ForServing, "a.crt", ""},
		},
		"variables that only look like settings for it": {
			`args: [--cert-dir=/x], env: [{name: SIGNING_CERT_NAME, value: payments}, {name: KMS_KEY_FILE, value: vault.key}], volumeMounts: [{name: v, mountPath: /x}]`,
			`secret: {secretName: s}`, want{purpose: snapshot.ForServing},
		},
		"metrics certificate": {
			`args: [--metrics-cert-path=/tmp/metrics-certs], volumeMounts: [{name: v, mountPath: /tmp/metrics-certs}]`,
			`secret: {secretName: metrics-server-cert}`, want{purpose: snapshot.ForOthers},
		},
		"password": {
			`args: [--api-key-file=/etc/db/token], volumeMounts: [{name: v, mountPath: /etc/db}]`, `secret: {secretName: db}`, want{snapshot.Unrelated, "", "token"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := parseSpec(t, "containers: [{name: c, "+c.container+"}]\nvolumes: [{name: v, "+c.volume+"}]").Mounts[0]
			if got := (want{m.Purpose, m.CertKey, m.KeyKey}); got != c.want {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
}

func TestOnlyPortsAreKeptOfArgumentsAndVariables(t *testing.T) {
	spec := parseSpec(t, `
containers:
- name: c
  command: [/bin/x, --secure-port=10250, --token=MARKER]
  args: [--health-addr, ":8081", --pin, "4711", --report-to=https://user:MARKER@example.com:443, "--validator=:8443"]
  env: [{name: PASSWORD, value: MARKER}, {name: WEBHOOK_PORT, value: "9443"}]`)
	want := []snapshot.Listener{
		{Field: "command", Index: 1, Name: "--secure-port", Text: "--secure-port=10250", Port: 10250},
		{Field: "args", Index: 1, Name: "--health-addr", Text: ":8081", Port: 8081},
		{Field: "args", Index: 5, Name: "--validator", Text: "--validator=:8443", Port: 8443},
		{Field: "env", Index: 1, Name: "WEBHOOK_PORT", Text: "9443", Port: 9443},
	}
	if got := spec.Containers[0].Listeners; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if saved, err := json.Marshal(spec); err != nil || strings.Contains(string(saved), "MARKER") || strings.Contains(string(saved), "4711") {
		t.Errorf("a value was kept (%v): %s", err, saved)
	}
}

func FuzzPodSpec(f *testing.F) {
	f.Add("--cert-dir=/x", "--port", "9443", "/x", "tls.crt", "a/tls.crt")
	f.Fuzz(func(t *testing.T, a, b, c, dir, subPath, item string) {
		spec := podSpecOf(&corev1.PodSpec{
			Containers: []corev1.Container{{Args: []string{a, b, c}, VolumeMounts: []corev1.VolumeMount{{Name: "v", MountPath: dir, SubPath: subPath}}}},
			Volumes: []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{
				Secret: &corev1.SecretVolumeSource{Items: []corev1.KeyToPath{{Key: "k", Path: item}}},
			}}},
		})
		for _, listener := range spec.Containers[0].Listeners {
			if text := []string{a, b, c}[listener.Index]; text != listener.Text || listener.Port < 1 || listener.Port > 65535 {
				t.Errorf("listener %+v is not argument %q", listener, text)
			}
		}
	})
}
