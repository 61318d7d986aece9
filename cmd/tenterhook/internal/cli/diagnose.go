package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/report"
)

func newDiagnose(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diagnose",
		Short: "Name the root cause of every failing hook",
		Long: `Name the root cause of every failing admission webhook, conversion webhook and
aggregated API. It changes nothing: it reads objects, makes fresh handshakes
with each backend and sends dry runs. What it may not check, it says.`,
		Example: `  tenterhook diagnose
  tenterhook diagnose --hook cert-manager-webhook -o json

  # After an install, wait until every hook works
  tenterhook diagnose --wait 2m

  # Before an install, with no cluster
  helm template chart -n prod --include-crds | tenterhook diagnose -f - -n prod`,
		GroupID: groupCluster,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageError(cmd, fmt.Errorf("unexpected argument %q; name a file with -f, or a hook with --hook", args[0]))
			}
			return nil
		},
	}
	conn, format, options := connectionFlags(cmd), outputFlag(cmd, formatSARIF), scopeFlags(cmd)
	files := fileFlags(cmd, conn)
	cmd.Flags().BoolVar(&options.NoProbe, "no-probe", false, "read objects only: no handshake and no dry run")
	wait := cmd.Flags().Duration("wait", 0, "diagnose again until all is well, for up to this `duration`")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *wait < 0 {
			return usageError(cmd, errors.New("--wait cannot be negative"))
		}
		if err := files.check(cmd); err != nil {
			return err
		}
		examine := func() (*diagnose.Result, error) {
			if len(files.paths) > 0 {
				return a.diagnoseFiles(cmd, files, options.Hooks)
			}
			config, err := conn.connect(cmd.Context())
			if err != nil {
				return nil, err
			}
			return a.diagnoseUntil(cmd.Context(), config, *options, time.Now().Add(*wait))
		}
		result, err := examine()
		if err != nil {
			return err
		}
		a.progress.clear()
		switch *format {
		case formatJSON:
			err = report.ResultJSON(a.Out, result)
		case formatSARIF:
			err = report.ResultSARIF(a.Out, result, buildVersion())
		default:
			_, err = fmt.Fprint(a.Out, fixText(cmd, report.For(a.Out), *options).Result(result))
		}
		return status(err, result.Broken(), result.Incomplete())
	}
	return cmd
}

// scopeFlags adds the flags that say which hooks to examine, and how far to go.
func scopeFlags(cmd *cobra.Command) *core.Options {
	var options core.Options
	cmd.Flags().StringArrayVar(&options.Hooks, "hook", nil, "only this webhook configuration, CRD or APIService; repeat the flag for each `object`")
	cmd.Flags().BoolVar(&options.ContactURLs, "contact-urls", false, "connect from this machine to hooks that are registered by URL")
	return &options
}

// diagnoseUntil diagnoses at least once, and again until the deadline for as
// long as waiting may help. A hook may not even be registered yet.
func (a *app) diagnoseUntil(ctx context.Context, config *rest.Config, options core.Options, deadline time.Time) (*diagnose.Result, error) {
	a.progress.sayOnTerminal("examining the hooks")
	for delay := 100 * time.Millisecond; ; delay = min(2*delay, 2*time.Second) {
		result, err := core.Diagnose(ctx, config, options)
		awaited := unsettled(result, err)
		if awaited == "" || ctx.Err() != nil || time.Now().After(deadline) {
			return result, err
		}
		a.progress.say("waiting: " + awaited)
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(min(delay, time.Until(deadline))):
		}
	}
}

// unsettled says what a later diagnosis might no longer show.
func unsettled(result *diagnose.Result, err error) string {
	if err != nil {
		return err.Error()
	}
	if i := slices.IndexFunc(result.Findings, func(f diagnose.Finding) bool { return f.Severity == diagnose.Error }); i >= 0 {
		return fmt.Sprintf("%s has %s", result.Findings[i].Backend, result.Findings[i].Cause)
	}
	if i := slices.IndexFunc(result.Unchecked, func(u snapshot.Unchecked) bool { return !u.Skipped && u.Permission == "" }); i >= 0 {
		return "could not check " + result.Unchecked[i].What
	}
	return ""
}

// fixText makes the fix commands in a report see what this command saw.
func fixText(cmd *cobra.Command, text report.Text, options core.Options) report.Text {
	text.Connection = connectionArgs(cmd)
	if options.ContactURLs {
		text.Connection = append(text.Connection, "--contact-urls")
	}
	return text
}

// connectionArgs returns the connection flags that were given, with capitals in
// place of any credential.
func connectionArgs(cmd *cobra.Command) []string {
	var reference cobra.Command
	connectionFlags(&reference)
	var args []string
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if reference.Flags().Lookup(flag.Name) == nil || flag.Name == clientcmd.FlagNamespace {
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			if address, err := url.Parse(value); err == nil && address.User != nil {
				address.User = url.User("CREDENTIALS")
				value = address.String()
			}
			if flag.Name == clientcmd.FlagBearerToken || flag.Name == clientcmd.FlagPassword {
				value = "CREDENTIALS"
			}
			args = append(args, "--"+flag.Name+"="+value)
		}
	})
	return args
}
