package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenterhook/tenterhook/harness/drill"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// noFaults is the value of --fault that stops a drill after the install.
const noFaults = "none"

type drillOptions struct {
	*app
	drill    drill.Drill
	backends *backendOptions
	format   *string
	failOn   *string
	saved    *savedResults

	from, faults []string
}

func newDrill(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "drill (-f PATH | --chart DIR)",
		Short:   "Install your release, upgrade to it and inject faults",
		GroupID: groupCluster,
		Long: `Install your own release in a throw-away cluster, and check every hook.

With --from, install the old release first, store --objects, upgrade, and read
them in every served version. Then inject each fault that fits, and report
whether the release healed itself, was cured by fix, or stayed broken.`,
		Example: `  # A chart, with the image that was just built
  tenterhook drill --chart ./chart --load-image example.com/operator:dev

  # An upgrade, of a release that needs cert-manager
  tenterhook drill -f dist/install.yaml --from v1.4.yaml \
    --objects config/samples --with cert-manager.yaml

  # In CI, for an operator that must heal without help
  tenterhook drill --chart ./chart --fail-on fixed --junit drill.xml`,
		Args: atMost(0),
	}
	o := &drillOptions{app: a, backends: backendFlags(cmd, backendKind, backendLocal), format: outputFlag(cmd), saved: resultFlags(cmd)}
	d, flags := &o.drill, cmd.Flags()
	flags.StringArrayVarP(&d.Release.Manifests, "filename", "f", nil, "the release's manifests: a `path` to a file or directory, or - for stdin; repeatable")
	flags.StringVar(&d.Release.Chart, "chart", "", "the release's chart, a `dir` or archive; needs helm")
	flags.StringArrayVar(&d.Release.Values, "values", nil, "values `file` for the chart; repeatable")
	flags.StringArrayVar(&d.Release.Set, "set", nil, "`key=value` for the chart; repeatable")
	flags.StringArrayVar(&o.from, "from", nil, "`path` of the old manifests or chart, to upgrade from")
	flags.StringArrayVar(&d.From.Values, "from-values", nil, "values `file` for the old chart, in place of --values and --set")
	flags.StringArrayVar(&d.Objects, "objects", nil, "`path` of objects to store, which must stay readable in every version")
	flags.StringArrayVar(&d.With, "with", nil, "`path` of manifests to install first, such as cert-manager's")
	flags.StringArrayVar(&d.Images, "load-image", nil, "kind: `image` to load, by its name in Docker or as an archive; repeatable")
	o.backends.owners["load-image"] = backendKind
	flags.StringVarP(&d.Namespace, "namespace", "n", "", "`namespace` of the chart (default "+drill.ChartNamespace+"), and of objects that name none")
	flags.StringSliceVar(&o.faults, "fault", nil, "`names` of the faults to inject, or "+noFaults+" (default "+strings.Join(faultNames(drill.DefaultFaults()), ", ")+")")
	completeFlag(cmd, "fault", append(faultNames(faults.All()), noFaults)...)
	o.failOn = choiceFlag(cmd, "fail-on", "", "the mildest `outcome` of a fault that fails the drill",
		string(drill.FailOnBroken), string(drill.FailOnFixed), string(drill.FailNever))
	flags.DurationVar(&d.Patience, "patience", drill.DefaultPatience, "how long hooks may stay broken while no pod is starting")
	flags.DurationVar(&d.Timeout, "timeout", drill.DefaultTimeout, "how long any one wait may take")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := o.complete(cmd); err != nil {
			return err
		}
		return o.run(cmd)
	}
	return cmd
}

func faultNames(list []faults.Fault) []string {
	var names []string
	for _, fault := range list {
		names = append(names, fault.Name)
	}
	return names
}

// complete fills in the parts of the drill that are not a flag's value as it stands.
func (o *drillOptions) complete(cmd *cobra.Command) (err error) {
	d := &o.drill
	manifests := slices.Concat(d.Release.Manifests, o.from, d.With, d.Objects)
	stdin := len(manifests) - len(slices.DeleteFunc(manifests, func(path string) bool { return path == "-" }))
	switch {
	case (d.Release.Chart == "") == (len(d.Release.Manifests) == 0):
		return usageError(cmd, errors.New("name the release with either -f or --chart"))
	case len(d.From.Values) > 0 && len(o.from) == 0:
		return usageError(cmd, errors.New("--from-values needs --from"))
	case d.Patience <= 0 || d.Timeout <= 0:
		return errors.New("--patience and --timeout must be positive, as in 90s")
	case stdin > 1:
		return errors.New("standard input can be read only once")
	case stdin == 1:
		d.Stdin = o.input(cmd.Context())
	}
	for _, path := range d.Release.Manifests {
		if isChart(path) {
			return fmt.Errorf("%s is a chart; name it with --chart", path)
		}
	}
	if len(o.from) == 1 && isChart(o.from[0]) {
		d.From.Chart = o.from[0]
		if len(d.From.Values) == 0 {
			// People keep their values when they upgrade.
			d.From.Values, d.From.Set = d.Release.Values, d.Release.Set
		}
	} else {
		d.From.Manifests = o.from
	}

	all := faults.All()
	for _, name := range o.faults {
		switch i := slices.Index(faultNames(all), strings.TrimSpace(name)); {
		case i >= 0:
			d.Faults = append(d.Faults, all[i])
		case name == noFaults && len(o.faults) == 1:
			d.NoFaults = true
		default:
			return fmt.Errorf("no fault is named %q; use %s alone, or any of %s", name, noFaults, strings.Join(faultNames(all), ", "))
		}
	}
	d.FailOn, d.Artifacts = drill.Threshold(*o.failOn), o.saved.artifacts
	if d.Kubernetes, err = o.backends.version(); err != nil {
		return err
	}
	if d.Backend, err = o.backends.backend(cmd.Context()); err != nil {
		return err
	}
	return o.saved.prepare()
}

func isChart(path string) bool {
	_, err := os.Stat(filepath.Join(path, "Chart.yaml"))
	return err == nil || strings.HasSuffix(path, ".tgz")
}

func (o *drillOptions) run(cmd *cobra.Command) error {
	t := report.For(o.Out)
	o.drill.Progress = o.progress.say
	if *o.format == formatText {
		o.drill.Report = func(check drill.Check) { o.progress.above(func() { fmt.Fprintln(o.Out, check.Text(t)) }) }
	}
	result, err := o.drill.Run(cmd.Context())
	o.progress.clear()
	if o.saved.junit != "" {
		err = errors.Join(err, result.WriteJUnit(o.saved.junit))
	}
	switch {
	case len(result.Checks) == 0:
		// Nothing ran, and the error is all there is to say.
	case *o.format == formatJSON:
		err = errors.Join(err, o.printJSON(result))
	default:
		_, printErr := fmt.Fprint(o.Out, result.Verdict(t))
		err = errors.Join(err, printErr)
	}
	return status(err, result.Failed(), false)
}
