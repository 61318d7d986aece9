package manifest_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/tenterhook/tenterhook/core/manifest"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

func parse(ctx context.Context, text string, options manifest.Options) (*snapshot.Snapshot, error) {
	return manifest.Parse(ctx, []manifest.File{{Name: "in.yaml", Data: []byte(text)}}, options)
}

func mustParse(t *testing.T, text string, options manifest.Options) *snapshot.Snapshot {
	t.Helper()
	snap, err := parse(t.Context(), text, options)
	if err != nil {
		t.Fatal(err)
	}
	return snap
}

const (
	service = `apiVersion: v1
kind: Service
metadata: {name: gate, namespace: shop}
spec:
  selector: {app: gate}
  ports: [{port: 443}]
`
	serviceBody = `"metadata": {"name": "gate", "namespace": "shop"}, "spec": {"selector": {"app": "gate"}, "ports": [{"port": 443}]}`
	serviceJSON = `{"apiVersion": "v1", "kind": "Service", ` + serviceBody + `}`
	other       = "apiVersion: example.com/v1\nkind: Basket\nmetadata: {name: b}\n"
)

func TestEveryFormGivesTheSameService(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(other + "---\n" + service)
	if err != nil {
		t.Fatal(err)
	}
	for name, form := range map[string]struct {
		text string
		line int
	}{
		"plain":                  {service, 1},
		"empty documents":        {"---\n---\n# nothing\n--- # here\nnull\n---\n" + service + "---\n", 7},
		"document ends":          {"%YAML 1.2\n---\n" + other + "...\n---\n" + service + "...\n", 8},
		"CRLF":                   {strings.ReplaceAll(other+"---\n"+service, "\n", "\r\n"), 5},
		"CR":                     {strings.ReplaceAll(other+"---\n"+service, "\n", "\r"), 5},
		"byte order marks":       {"\uFEFF" + other + "\uFEFF---\n\uFEFF" + service, 5},
		"UTF-16":                 {utf16, 5},
		"Latin-1 in a comment":   {"# caf\xe9\n" + service, 2},
		"a renderer's chatter":   {"Pulled: example.com/chart:1\nDigest: sha256:00\n---\n" + service, 4},
		"an earlier copy":        {strings.Replace(service, "443", "80", 1) + "---\n" + service, 8},
		"a key written twice":    {service + "  selector: {app: gate}\n", 1},
		"braces that are text":   {service + "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata:\n  a: |\n    {{ .x }}\n", 1},
		"a kind of another API":  {service + "---\n" + strings.Replace(service, "v1", "example.com/v1", 1) + "  ports: none\n", 1},
		"JSON":                   {"\t" + serviceJSON, 1},
		"JSON values in a row":   {`{"note": "\ud83d\ude00 \/"}` + "\n" + serviceJSON, 2},
		"a JSON array":           {"[\n" + serviceJSON + "\n]", 2},
		"JSON with a last comma": {strings.TrimSuffix(serviceJSON, "}") + ",}", 1},
		"a List":                 {"apiVersion: v1\nkind: List\nitems:\n- " + serviceJSON, 4},
		"a typed list":           {`{"apiVersion": "v1", "kind": "ServiceList", "items": [{` + serviceBody + `}]}`, 1},
		"anchors and merges": {`apiVersion: v1
kind: Service
metadata: {name: &name gate, namespace: shop, labels: &labels {app: *name}}
spec:
  <<: [{ports: [{port: 443}]}, {ports: [{port: 80}], selector: {app: other}}]
  selector: *labels
`, 1},
	} {
		t.Run(name, func(t *testing.T) {
			got := backend.FindService(mustParse(t, form.text, manifest.Options{}), "shop/gate")
			if got == nil || backend.PortIndex(got, 443) != 0 || !backend.Selects(got, map[string]string{"app": "gate"}) {
				t.Fatalf("read as %+v", got)
			}
			if want := (snapshot.Source{File: "in.yaml", Line: form.line}); *got.Source != want {
				t.Errorf("placed at %v, want %v", *got.Source, want)
			}
		})
	}
}

const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"

func aliasBomb() string {
	var text strings.Builder
	text.WriteString("a0: &a0 [x, x]\n")
	for i := range 60 {
		fmt.Fprintf(&text, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	return text.String()
}

// Each broken file that has a value has "hunter2" or 8675309 there.
var broken = map[string]struct {
	text string
	line int
	says string
}{
	"bad indentation":       {secret + "data:\n    a: aGk=\n  b: hunter2\n", 6, "not valid YAML"},
	"an open quote":         {secret + "stringData:\n  a: \"hunter2\n", 5, "not valid YAML"},
	"a tab":                 {secret + "stringData:\n\ta: hunter2\n", 5, "tab"},
	"a value with a star":   {secret + "stringData:\n  a: *hunter2\n", 5, "alias"},
	"a wrong tag":           {secret + "stringData:\n  a: !!int hunter2\n", 5, "tag"},
	"a number for text":     {secret + "stringData:\n  a: 8675309\n", 5, "must be text"},
	"not base64":            {secret + "data:\n  a: hunter2!\n", 5, "not base64"},
	"a binary file":         {secret + "\x00hunter2", 4, "control character"},
	"bad JSON":              {"{\"kind\": \"Secret\",\n\"a\": \"b\"\n\"c\": \"hunter2\"}", 3, "not valid JSON"},
	"JSON cut short":        {"{\"kind\": \"Secret\",\n\"a\": \"hunter2", 2, "ends too early"},
	"text for a port":       {strings.Replace(service, "443", "hunter2", 1), 6, "spec.ports.port must be a whole number"},
	"a template's action":   {"apiVersion: v1\n{{- if .Values.on }}\nkind: Secret\n{{- end }}\n", 2, "not rendered"},
	"a template's value":    {secret + "data:\n  a: {{ .Values.hunter2 }}\n", 5, "not rendered"},
	"a template in quotes":  {strings.Replace(service, "shop", `"{{ .Release.Namespace }}"`, 1), 3, "not rendered"},
	"a variable":            {secret + "data:\n  a: ${hunter2}\n", 5, "not rendered"},
	"an error after braces": {"a: |\n  {{ .x }}\nb: c: d\n", 3, "not valid YAML"},
	"a code fence":          {"```yaml\n" + service, 1, "code fence"},
	"a comment of C":        {"// mine\n" + serviceJSON, 1, "only #"},
	"a no-break space":      {strings.Replace(service, ": Service", ":\u00a0Service", 1), 2, "no-break space"},
	"no-break indentation":  {strings.ReplaceAll(service, "  ", "\u00a0\u00a0"), 5, "no-break space"},
	"a name in capitals":    {strings.Replace(service, "gate", "Gate", 1), 1, "a name that Kubernetes would refuse"},
	"a dot in a namespace":  {strings.Replace(service, "shop", "shop.", 1), 1, "a namespace that Kubernetes would refuse"},
	"no kind":               {"apiVersion: v1\nmetadata: {name: s}\n", 1, "no kind"},
	"no apiVersion":         {"kind: Secret\nmetadata: {name: s}\n", 1, "no apiVersion"},
	"no name":               {"apiVersion: v1\nkind: Service\n", 1, "no metadata.name"},
	"no separator":          {secret + service, 4, "no --- before it"},
	"a patch":               {"apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\n", 1, "no containers"},
	"a kustomization":       {"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nnamePrefix: a-\n", 3, "kubectl kustomize"},
	"an alias in itself":    {"a: &a [*a]\n", 1, "contains it"},
	"an alias bomb":         {aliasBomb(), 18, "limit of 16 MiB"},
	"deep YAML":             {"a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), 1, "limit of 200 levels"},
	"bottomless YAML":       {"a: " + strings.Repeat("[", 20_000), 1, "limit of 200 levels"},
	"bottomless JSON":       {strings.Repeat(`{"a":`, 20_000), 1, "limit of 200 levels"},
}

func TestBrokenFileIsPlacedAndNotQuoted(t *testing.T) {
	for name, file := range broken {
		t.Run(name, func(t *testing.T) {
			_, err := parse(t.Context(), other+"---\n"+file.text, manifest.Options{})
			fault, ok := errors.AsType[*manifest.Error](err)
			if !ok || fault.File != "in.yaml" || fault.Line != 4+file.line || !strings.Contains(fault.Problem, file.says) {
				t.Fatalf("got %v, want in.yaml:%d: ...%s...", err, 4+file.line, file.says)
			}
			if text := err.Error(); strings.Contains(text, "hunter2") || strings.Contains(text, "8675309") {
				t.Errorf("the error quotes a value: %s", text)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for says, text := range map[string]string{
		"holds no Kubernetes object":  "# the renderer failed\n",
		"limit of 100000 documents":   strings.Repeat("---\n", 100_000),
		"limit of 2000000 lines and ": "[" + strings.Repeat("a,", 2_000_001),
		"limit of 64 MiB":             strings.Repeat(" ", 64<<20+1),
	} {
		if _, err := parse(t.Context(), text, manifest.Options{}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want ...%s...", err, says)
		}
	}
}

// Copying what is merged so far for each further source would take minutes here.
func TestEveryMergedMappingIsReadOnce(t *testing.T) {
	const sources = 100_000
	var text strings.Builder
	for i := range sources {
		fmt.Fprintf(&text, "{k%d: v},", i)
	}
	snap := mustParse(t, "{apiVersion: v1, kind: Service, metadata: {name: gate, namespace: shop}, spec: {selector: {<<: ["+text.String()+"]}}}", manifest.Options{})
	if got := len(backend.FindService(snap, "shop/gate").Selector); got != sources {
		t.Errorf("the selector has %d labels, want %d", got, sources)
	}
}

func TestOldVersionsKeepTheirDefaults(t *testing.T) {
	const configuration = `
apiVersion: admissionregistration.k8s.io/%s
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks: [{name: h, clientConfig: {service: {namespace: shop, name: gate}}}]
---`
	hooks := mustParse(t, fmt.Sprintf(configuration, "v1")+fmt.Sprintf(configuration, "v1beta1")+`
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata: {name: baskets.example.com}
spec:
  version: v1
  conversion: {strategy: Webhook, webhookClientConfig: {service: {namespace: shop, name: gate}}}
`, manifest.Options{}).Hooks
	var got []string
	for _, hook := range hooks {
		got = append(got, fmt.Sprint(hook.Object, " ", *hook.Service, hook.Service.Port, backend.FailsOpen(hook), backend.TimeoutOf(hook), hook.ReviewVersions))
	}
	want := []string{"baskets.example.com shop/gate 443 false 30s [v1beta1]", "v1 shop/gate 443 false 10s []", "v1beta1 shop/gate 443 true 30s [v1beta1]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRights(t *testing.T) {
	const (
		rbac     = "---\napiVersion: rbac.authorization.k8s.io/v1\n"
		account  = "---\napiVersion: v1\nkind: ServiceAccount\nmetadata: {name: robot}\n"
		writer   = "rules: [{apiGroups: ['*'], resources: [secrets, apiservices], verbs: [patch]}]\n"
		subjects = "subjects: [{kind: ServiceAccount, name: robot, namespace: shop}]\n"
		pod      = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {serviceAccount: robot, containers: [{name: c}]}\n"
	)
	bind := func(kind, role, subjects string) string {
		return rbac + "kind: " + kind + "\nmetadata: {name: b}\nroleRef: {kind: ClusterRole, name: " + role + "}\n" + subjects
	}
	role := rbac + "kind: ClusterRole\nmetadata: {name: writer, labels: {part: a}}\n" + writer
	whole := rbac + "kind: ClusterRole\nmetadata: {name: whole}\naggregationRule: {clusterRoleSelectors: [{matchLabels: {part: a}}]}\n"
	for name, test := range map[string]struct{ text, want string }{
		"no binding":           {account + role, "&{false false}"},
		"cluster-wide":         {role + bind("ClusterRoleBinding", "writer", subjects), "&{true true}"},
		"in a namespace":       {role + bind("RoleBinding", "writer", subjects), "&{true false}"},
		"aggregated":           {role + whole + bind("ClusterRoleBinding", "whole", subjects), "&{true true}"},
		"by group":             {account + role + bind("ClusterRoleBinding", "writer", "subjects: [{kind: Group, name: 'system:serviceaccounts:shop'}]"), "&{true true}"},
		"another namespace's":  {account + role + bind("ClusterRoleBinding", "writer", strings.Replace(subjects, "shop", "yard", 1)), "&{false false}"},
		"a built-in role":      {bind("ClusterRoleBinding", "cluster-admin", subjects), "&{true true}"},
		"a role from outside":  {account + bind("ClusterRoleBinding", "theirs", subjects), "<nil>"},
		"an account from afar": {role, "<nil>"},
	} {
		rights := mustParse(t, pod+test.text, manifest.Options{Namespace: "shop"}).Namespace("shop").Workloads[0].Rights
		if got := fmt.Sprint(rights); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestLoad(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a.yaml", "README.md", ".hidden.yaml", ".git/x.json", "sub/b.YML", "sub/c.json", "d.yaml/e.txt"} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(name), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	files, err := manifest.Load(t.Context(), []string{dir, "-", filepath.Join(dir, "README.md")}, strings.NewReader("piped"))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, file := range files {
		got = append(got, string(file.Data))
	}
	if want := []string{"a.yaml", "sub/b.YML", "sub/c.json", "piped", "README.md"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	for path, says := range map[string]string{
		filepath.Join(dir, "gone"): "cannot read", filepath.Join(dir, "d.yaml"): "holds no .yaml", "-": "limit of 64 MiB",
	} {
		if _, err := manifest.Load(t.Context(), []string{path}, endless{}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want ...%s...", path, err, says)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }
