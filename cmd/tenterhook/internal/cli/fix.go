package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/internal/prose"
	"github.com/tenterhook/tenterhook/internal/report"
)

// revertWatch is how long a repair must hold. Operators revert what they
// dislike within about half a second.
const revertWatch = 1500 * time.Millisecond

// fixTimeout lets other repairs follow one that has used up [repair.DefaultTimeout].
const fixTimeout = 10 * time.Minute

var (
	settable  = []string{plan.SetImage, plan.SetService, plan.SetPath}
	allowable = []string{plan.AllowDeleteRegistration, plan.AllowDisableConversion, plan.AllowExemptOwnPods}
)

func newFix(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fix",
		Short: "Repair the failing hooks, and prove it",
		Long: `Show the smallest repair of each fault, ask, apply it, and verify it through the
API server. A repair that does not help is rolled back, and 'tenterhook undo'
reverses the rest. Without a terminal and without --yes, nothing is changed.`,
		Example: `  tenterhook fix --dry-run
  tenterhook fix
  tenterhook fix --warnings

  # What only you know, and what only you may allow
  tenterhook fix --hook policy --set image=example.com/webhook:v1.2
  tenterhook fix --hook old-policy --allow delete-registration --yes`,
		GroupID: groupCluster,
		Args:    atMost(0),
	}
	conn, format, scope, consent := connectionFlags(cmd), outputFlag(cmd), scopeFlags(cmd), a.yesFlag(cmd)
	options := core.FixOptions{Settings: repair.Settings{Watch: revertWatch, Progress: a.progress.say}}
	flags := cmd.Flags()
	flags.BoolVar(&options.DryRun, "dry-run", false, "show the plans and try them as dry runs; change nothing")
	timeout := flags.Duration("timeout", fixTimeout, fmt.Sprintf("`duration` of the whole command, prompts and logins aside; taking back may add %s", repair.Grace))
	set := flags.StringArray("set", nil, "`key=value` that a plan asks for: image=REF, service=NAMESPACE/NAME or path=/PATH")
	allow := flags.StringSlice("allow", nil, "`step` that a plan may take only with consent: "+strings.Join(allowable, ", "))
	warnings := flags.Bool("warnings", false, "also repair hooks that still work")
	completeFlag(cmd, "allow", allowable...)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		options.Options = *scope
		if options.Answers, err = parseAnswers(*set, *allow); err != nil {
			return usageError(cmd, err)
		}
		options.Answers.Warnings = *warnings
		if *timeout <= 0 {
			return usageError(cmd, errors.New("--timeout must be more than zero"))
		}
		if flags.Changed("timeout") {
			options.Timeout = *timeout
		}
		config, err := conn.logIn(cmd.Context())
		if err != nil {
			return err
		}
		due := time.Now().Add(*timeout)
		if err := reach(cmd.Context(), config, min(*timeout, cmp.Or(config.Timeout, patience))); err != nil {
			return err
		}
		config.Wrap((&outage{host: config.Host, say: a.progress.say}).watch)
		options.Limit = time.Until(due)
		a.progress.sayOnTerminal("examining the hooks")
		unasked := !options.DryRun && !consent.canConfirm()
		options.DryRun = options.DryRun || unasked
		plans := a.textOutput(*format)
		options.Confirm = func(ctx context.Context, findings []diagnose.Finding) (bool, error) {
			a.progress.clear()
			for _, finding := range findings {
				if _, err := fmt.Fprintln(plans, report.For(plans).Proposal(finding)); err != nil {
					return false, err
				}
			}
			return consent.ask(ctx, "Apply "+prose.Count(len(findings), "repair")+"?")
		}

		outcome, err := core.Fix(cmd.Context(), config, options)
		if err != nil {
			err = withNextSteps(cmd, err, outcome)
		}
		if outcome == nil {
			return err
		}
		a.progress.clear()
		if *format == formatJSON && err == nil {
			err = report.OutcomeJSON(a.Out, outcome)
		} else {
			err = cmp.Or(err, printOutcome(cmd, plans, outcome, *scope, err == nil))
		}
		if unasked && len(outcome.Attempts) > 0 {
			fmt.Fprintln(a.ErrOut, "tenterhook: nothing was changed, as there is no terminal to ask on; pass --yes to apply")
		}
		return status(err, outcome.Faulty(), outcome.Unproven())
	}
	return cmd
}

// withNextSteps adds to the error of a fix what it has left, and what to run.
func withNextSteps(cmd *cobra.Command, err error, outcome *repair.Outcome) error {
	why := errorText(cmd.Context(), err)
	switch {
	case outcome != nil && outcome.Record != "":
		undo := report.Text{Connection: connectionArgs(cmd)}.Command("undo")
		return fmt.Errorf("%s; changes stand, some perhaps temporary or half made: run the same command to go on, or %s to go back", why, undo)
	case errors.Is(err, repair.ErrOutOfTime):
		return fmt.Errorf("%s; no change stands: run it again, with a longer --timeout if the cluster is slow", why)
	default:
		return fmt.Errorf("%s; no change stands", why)
	}
}

// printOutcome leaves out the last diagnosis of a fix that was cut short, since
// that is older than its changes.
func printOutcome(cmd *cobra.Command, w io.Writer, outcome *repair.Outcome, scope core.Options, complete bool) error {
	text := report.For(w)
	out := text.Attempts(outcome.Attempts)
	if complete {
		out = fixText(cmd, text, scope).Outcome(outcome)
	}
	if outcome.Record != "" {
		text.Connection = connectionArgs(cmd)
		out += text.Verbatim("Undo", text.Command("undo"))
	}
	_, err := io.WriteString(w, out)
	return err
}

func parseAnswers(set, allow []string) (plan.Answers, error) {
	answers := plan.Answers{Set: map[string]string{}, Allow: allow}
	for _, step := range allow {
		if !slices.Contains(allowable, step) {
			last := len(allowable) - 1
			return answers, fmt.Errorf("cannot --allow %q: use %s or %s", step, strings.Join(allowable[:last], ", "), allowable[last])
		}
	}
	for _, pair := range set {
		key, value, _ := strings.Cut(pair, "=")
		if err := checkSetting(key, value); err != nil {
			return answers, fmt.Errorf("cannot --set %q: %w", pair, err)
		}
		if earlier, ok := answers.Set[key]; ok && earlier != value {
			return answers, fmt.Errorf("--set %s has two values; fix one backend at a time, with --hook", key)
		}
		answers.Set[key] = value
	}
	return answers, nil
}

func checkSetting(key, value string) error {
	namespace, name, _ := strings.Cut(value, "/")
	switch {
	case !slices.Contains(settable, key):
		return fmt.Errorf("the keys are %s", strings.Join(settable, ", "))
	case value == "" || strings.ContainsAny(value, " \t\r\n"):
		return fmt.Errorf("write %s=VALUE, with no space", key)
	case value == strings.ToUpper(value) && value != strings.ToLower(value):
		return errors.New("the capitals in a printed command stand for a value of your own")
	case key == plan.SetService && (namespace == "" || name == "" || strings.Contains(name, "/")):
		return errors.New("write service=NAMESPACE/NAME")
	case key == plan.SetPath && !strings.HasPrefix(value, "/"):
		return errors.New("a path starts with /")
	}
	return nil
}

// textOutput returns where to write for a person: standard output, unless a
// program is reading that.
func (a *app) textOutput(format string) io.Writer {
	if format == formatText {
		return a.Out
	}
	return a.ErrOut
}

// confirmer gets a person's agreement, at a prompt or in advance.
type confirmer struct {
	*app
	yes     bool
	answers *bufio.Reader
}

func (a *app) yesFlag(cmd *cobra.Command) *confirmer {
	k := &confirmer{app: a}
	cmd.Flags().BoolVarP(&k.yes, "yes", "y", false, "make the changes without asking")
	return k
}

func (k *confirmer) canConfirm() bool { return k.yes || isTerminal(k.In) }

func (k *confirmer) ask(ctx context.Context, question string) (bool, error) {
	if k.yes || !k.canConfirm() {
		return k.yes, nil
	}
	if k.answers == nil {
		k.answers = bufio.NewReader(k.input(ctx))
	}
	fmt.Fprint(k.ErrOut, question, " [y/N] ")
	answer, err := k.answers.ReadString('\n')
	fmt.Fprintln(k.ErrOut)
	if err != nil {
		return false, ctx.Err() // The end of the input is a no.
	}
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))), nil
}
