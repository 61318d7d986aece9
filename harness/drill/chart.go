package drill

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// releaseName differs from the chart's name, which templates tend to assume.
	releaseName = "drill"
	// maxAttempts bounds the runs of helm for one install.
	maxAttempts = 3
)

// chart is installed by helm, so that hooks and lookups work as they
// do for the chart's users.
type chart struct {
	// args are the chart's path and its values.
	args []string
	// crds are those of its crds directory.
	crds []*unstructured.Unstructured
}

func openChart(ctx context.Context, r Release) (installer, error) {
	// Helm takes a path that is not there for a chart to download.
	for _, path := range append([]string{r.Chart}, r.Values...) {
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
		}
	}
	path, err := filepath.Abs(r.Chart)
	if err != nil {
		return nil, err
	}
	c := &chart{args: []string{path}}
	for _, values := range r.Values {
		// The flag's value is a list in CSV.
		c.args = append(c.args, `--values="`+strings.ReplaceAll(values, `"`, `""`)+`"`)
	}
	for _, value := range r.Set {
		c.args = append(c.args, "--set="+value)
	}
	crds, err := helm(ctx, "show", "crds", path)
	if err == nil && len(bytes.TrimSpace(crds)) > 0 {
		c.crds, err = readManifests(ctx, []string{"-"}, strings.NewReader(separate(string(crds))))
	}
	if err != nil {
		return nil, fmt.Errorf("read chart %s: %w", r.Chart, err)
	}
	return c.install, nil
}

var topLevel = regexp.MustCompile(`^(\w+:|\{|---)`)

// separate puts "---" between the files that Helm 3 prints as one document. A new
// one begins where a top-level key comes again, and on either side of JSON.
func separate(files string) string {
	var out strings.Builder
	seen := sets.New[string]()
	for line := range strings.Lines(files) {
		switch key := topLevel.FindString(line); {
		case key == "":
		case key == "---":
			seen.Clear()
		case key == "{", seen.HasAny(key, "{"):
			out.WriteString("---\n")
			seen = sets.New(key)
		default:
			seen.Insert(key)
		}
		out.WriteString(line)
	}
	return out.String()
}

func (c *chart) install(e *environment) *task {
	t := &task{costly: true}
	// A second attempt replaces the first, so that it runs the install hooks too.
	command, crds := []string{"install", "--replace", "--create-namespace"}, e.applying(nil, nil)
	if e.released {
		// Helm never upgrades the crds directory, and leaves that to its users.
		command, crds = []string{"upgrade", "--reset-values"}, e.applying(c.crds, nil)
	}
	e.released = true
	attempts := 0
	t.try = func(ctx context.Context) error {
		if err := crds.try(ctx); err != nil {
			return finalError{err}
		}
		_, err := helm(ctx, slices.Concat(command, []string{releaseName}, c.args, []string{
			"--namespace=" + e.namespace, "--kubeconfig=" + e.cluster.Kubeconfig(), "--timeout=" + e.timeout.String(),
		})...)
		switch attempts++; {
		case err == nil:
			return nil
		case !failsOnHook(err) || attempts == maxAttempts:
			return finalError{err}
		case attempts == 1:
			t.notes = append(t.notes, "helm had to be run again once the hooks were ready; the first time, "+err.Error())
		}
		return err
	}
	return t
}

// helm runs the program and returns its standard output.
func helm(ctx context.Context, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "helm", args...)
	cmd.WaitDelay = time.Second
	// These would outrank our kubeconfig, and lead helm to the user's own cluster or
	// database.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "HELM_KUBE") || strings.HasPrefix(variable, "HELM_DRIVER")
	})
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	switch {
	case err == nil:
		return out, nil
	case errors.Is(err, exec.ErrNotFound):
		return nil, errors.New("the helm program is not on PATH; install it, or drill the rendered manifests")
	}
	// Warnings come before the error.
	_, message, _ := strings.Cut("\n"+stderr.String(), "\nError: ")
	message = cmp.Or(message, stderr.String(), err.Error())
	return nil, fmt.Errorf("helm: %s", strings.Join(strings.Fields(message), " "))
}
