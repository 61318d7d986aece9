package harness

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tenterhook/tenterhook/harness/internal/evidence"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
)

// artifactRoot returns a function that names one version's directory of
// artifacts. Nothing is made until there is something to save.
func artifactRoot(dir, version string) func() (string, error) {
	return sync.OnceValues(func() (_ string, err error) {
		if dir == "" {
			dir, err = os.MkdirTemp("", "tenterhook-artifacts-")
		}
		return filepath.Join(dir, version), err
	})
}

// saveClusterLogs saves the logs of a cluster on which a scenario failed.
func (r *run) saveClusterLogs(ctx context.Context, cluster Cluster, first scenarios.Scenario, results []Result) error {
	if ctx.Err() != nil || !slices.ContainsFunc(results, func(result Result) bool { return result.Artifacts != "" }) {
		return nil
	}
	root, err := r.artifacts()
	if err != nil {
		return err
	}
	// No scenario's directory can have an underscore in its name.
	dir := filepath.Join(root, "_cluster")
	if !shares(first) {
		dir += "_" + first.Name
	}
	ctx, cancel := context.WithTimeout(ctx, evidence.Timeout)
	defer cancel()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := cluster.ExportLogs(ctx, dir); err != nil {
		// The scenario's failure is the news, and this must not hide it.
		return os.WriteFile(filepath.Join(dir, "error.txt"), []byte(err.Error()+"\n"), 0o644)
	}
	return nil
}

// save writes what a person needs to understand a failure.
func (t *trial) save(ctx context.Context, root func() (string, error)) error {
	dir, err := root()
	if err != nil {
		return err
	}
	dir = filepath.Join(dir, t.scenario.Name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	t.result.Artifacts = dir

	out := evidence.Files{}
	out.Add("result.txt").WriteString(t.result.String())
	var errs []error
	if t.stage != nil {
		ctx, cancel := context.WithTimeout(ctx, evidence.Timeout)
		defer cancel()
		found, err := readObjects(ctx, t.stage, slices.Concat(evidence.Declared, evidence.Derived))
		errs = append(errs, err, out.AddObjects(found), out.AddActivity(ctx, t.stage.Client, t.stage.Namespaces()))
		if t.first == nil && len(t.stage.Hooks()) > 0 {
			// An install that never came up is often explained by what core makes of it.
			t.first, err = t.diagnose(ctx, t.cluster.RESTConfig(), t.options())
			errs = append(errs, err)
		}
	}
	if t.first != nil {
		out.Add("diagnosis.txt").WriteString(report.Text{}.Result(t.first))
		errs = append(errs, report.ResultJSON(out.Add("diagnosis.json"), t.first))
	}
	if t.outcome != nil {
		errs = append(errs, report.JSON(out.Add("repair.json"), t.outcome))
	}
	if t.second != nil {
		errs = append(errs, report.ResultJSON(out.Add("diagnosis-after.json"), t.second))
	}
	return errors.Join(append(errs, out.Write(dir))...)
}
