package replay

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tenterhook/tenterhook/core/bundle"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
	"github.com/tenterhook/tenterhook/scenarios"
)

// These keep a replay within what one small node runs.
const (
	// maxHealthy is how many healthy backends are rebuilt beside the broken ones.
	maxHealthy  = 12
	maxPods     = 80
	maxReplicas = 5
	maxObjects  = 1000
	maxCerts    = 2000
)

// scope is the part of a bundle that is replayed, and the findings to expect of it.
type scope struct {
	name     string
	captured *snapshot.Snapshot
	findings []diagnose.Finding
	gaps     []string
	// model is only read. A run changes its model, and so has its own.
	model *model
}

// newScope leaves out the backends of some findings.
func newScope(name string, whole *snapshot.Snapshot, without []diagnose.Finding) (*scope, error) {
	snap, err := bundle.Copy(whole)
	if err != nil {
		return nil, fmt.Errorf("cannot replay it: %w", err)
	}
	if len(backend.All(snap)) == 0 {
		return nil, errors.New("the bundle has no hook to replay")
	}
	sc := &scope{name: name, captured: snap, findings: diagnose.Run(snap, plan.Answers{}).Findings}
	for _, finding := range without {
		for _, b := range lists.Filter(backend.All(snap), concernedBy(finding)) {
			sc.leaveOut(b)
		}
		sc.gaps = append(sc.gaps, fmt.Sprintf("%s in %s takes another cure, and is left out", finding.Cause, finding.Backend))
	}
	sc.leaveOutHealthy()
	if err := checkSize(snap); err != nil {
		return nil, err
	}
	sc.model, err = sc.newModel()
	return sc, err
}

// newModel tells the model which hooks the findings are about, and nothing else of them.
func (sc *scope) newModel() (*model, error) {
	return newModel(sc.name, sc.captured, lists.Map(sc.findings, func(f diagnose.Finding) []snapshot.HookRef { return f.Hooks }))
}

// run is a scope on one cluster.
type run struct {
	*installer
	scope *scope
}

func (sc *scope) on(stage *scenarios.Stage) (*run, error) {
	m, err := sc.newModel()
	if err != nil {
		return nil, err
	}
	return &run{newInstaller(m, stage), sc}, nil
}

// findingOf returns the first finding about a hook, or an empty one.
func (sc *scope) findingOf(hook *snapshot.Hook) diagnose.Finding {
	if i := slices.IndexFunc(sc.findings, func(f diagnose.Finding) bool { return slices.Contains(f.Hooks, hook.HookRef) }); i >= 0 {
		return sc.findings[i]
	}
	return diagnose.Finding{}
}

func concernedBy(finding diagnose.Finding) func(*backend.Backend) bool {
	return func(b *backend.Backend) bool { return slices.ContainsFunc(b.Hooks, among(finding.Hooks)) }
}

// leaveOut drops a backend, with its findings and the pods and workloads that no other has.
func (sc *scope) leaveOut(b *backend.Backend) {
	sc.findings = lists.Filter(sc.findings, func(f diagnose.Finding) bool { return !concernedBy(f)(b) })
	sc.captured.Hooks = lists.Filter(sc.captured.Hooks, func(h *snapshot.Hook) bool { return !slices.Contains(b.Hooks, h) })
	if b.Service == nil {
		return
	}
	n := b.Namespace
	stays := func(labels map[string]string) bool {
		return !backend.Selects(b.Service, labels) || len(hooksAt(sc.captured, n, labels)) > 0
	}
	n.Pods = lists.Filter(n.Pods, func(p *snapshot.Pod) bool { return stays(p.Labels) })
	n.Workloads = lists.Filter(n.Workloads, func(w *snapshot.Workload) bool { return stays(w.PodLabels) })
}

// leaveOutHealthy drops the healthy backends of a large cluster, but for those
// that share a namespace with a broken one.
func (sc *scope) leaveOutHealthy() {
	backends, broken := backend.All(sc.captured), map[string]bool{}
	for _, finding := range sc.findings {
		for _, b := range lists.Filter(backends, concernedBy(finding)) {
			broken[b.Namespace.Name] = true
		}
	}
	healthy := lists.Filter(backends, func(b *backend.Backend) bool { return !broken[b.Namespace.Name] })
	if len(healthy) <= maxHealthy || len(sc.findings) == 0 {
		return
	}
	for _, b := range healthy {
		sc.leaveOut(b)
	}
	sc.gaps = append(sc.gaps, prose.Count(len(healthy), "healthy backend")+" of other namespaces are left out")
}

func checkSize(snap *snapshot.Snapshot) error {
	objects, pods := len(snap.Hooks)+len(snap.Resources), 0
	for _, n := range snap.Namespaces {
		objects += 1 + len(n.Services) + len(n.Secrets) + len(n.Policies) + len(n.Workloads)
		pods += len(n.Pods)
	}
	if objects > maxObjects || pods > maxObjects {
		return tooLarge(maxObjects, "objects")
	}
	if len(backend.AllCertificates(snap)) > maxCerts {
		return tooLarge(maxCerts, "certificates")
	}
	return nil
}

func tooLarge(limit int, what string) error {
	return fmt.Errorf("a replay takes up to %d %s, and the bundle has more; ask for a capture with --hook", limit, what)
}
