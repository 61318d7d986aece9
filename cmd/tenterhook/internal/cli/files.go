package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/bundle"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/manifest"
)

const (
	formatSARIF       = "sarif"
	platformOpenShift = "openshift"
)

// fileInput holds the flags with which diagnose reads files in place of a cluster.
type fileInput struct {
	paths     []string
	platform  *string
	namespace *string
}

func fileFlags(cmd *cobra.Command, conn *connection) *fileInput {
	in := &fileInput{namespace: &conn.overrides.Context.Namespace}
	cmd.Flags().StringArrayVarP(&in.paths, "filename", "f", nil, "read this manifest, directory or bundle, or - for stdin, in place of a cluster; repeat the flag for each `path`")
	in.platform = choiceFlag(cmd, "platform", "", "with -f, the `platform` to install on", "kubernetes", platformOpenShift)
	namespace := cmd.Flags().Lookup(clientcmd.FlagNamespace)
	namespace.Hidden, namespace.Usage = false, "with -f, the `namespace` of the objects that name none"
	return in
}

// check refuses the flags that mean nothing with -f, or nothing without it.
func (in *fileInput) check(cmd *cobra.Command) error {
	if len(in.paths) == 0 && cmd.Flags().Changed("platform") {
		return usageError(cmd, errors.New("--platform needs -f: a cluster says what it is"))
	}
	for _, flag := range []string{"wait", "contact-urls"} {
		if len(in.paths) > 0 && cmd.Flags().Changed(flag) {
			return usageError(cmd, fmt.Errorf("--%s needs a cluster, and -f uses none", flag))
		}
	}
	return nil
}

func (a *app) diagnoseFiles(cmd *cobra.Command, in *fileInput, hooks []string) (*diagnose.Result, error) {
	var stdin io.Reader
	if slices.Contains(in.paths, "-") {
		if isTerminal(a.In) {
			a.progress.say("reading manifests from standard input; end them with Ctrl-D")
		}
		stdin = a.input(cmd.Context())
	}
	files, err := manifest.Load(cmd.Context(), in.paths, stdin)
	if err != nil {
		return nil, err
	}
	captured := len(files) == 1 && bundle.Is(files[0].Data)
	if captured {
		for _, flag := range []string{"platform", clientcmd.FlagNamespace, "no-probe"} {
			if cmd.Flags().Changed(flag) {
				return nil, usageError(cmd, fmt.Errorf("--%s means nothing for a bundle, which is judged as it was captured", flag))
			}
		}
	}
	options := manifest.Options{Namespace: *in.namespace, OpenShift: *in.platform == platformOpenShift, Hooks: hooks}
	result, err := core.DiagnoseFiles(cmd.Context(), files, options)
	if err == nil && captured && len(result.Findings) > 0 {
		a.progress.above(func() {
			fmt.Fprintln(a.ErrOut, "These repairs are for the cluster that was captured. To try them, give the file to 'tenterhook up'.")
		})
	}
	return result, err
}
