package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/existing"
	"github.com/tenterhook/tenterhook/harness/kind"
	"github.com/tenterhook/tenterhook/harness/local"
)

// The back ends.
const (
	backendLocal    = "local"
	backendKind     = "kind"
	backendExisting = "existing"
)

// lookingForKubernetes fills the time until a back end has something to say.
const lookingForKubernetes = "Looking for Kubernetes"

// backendOptions holds the flags that choose a back end and set it up.
type backendOptions struct {
	cmd        *cobra.Command
	name       *string
	kubernetes []string

	local    local.Backend
	kind     kind.Backend
	existing existing.Backend
	conn     *connection

	// owners maps each flag to the one back end that reads it.
	owners map[string]string
}

// backendFlags adds the flags of the back ends named. The first is the default.
func backendFlags(cmd *cobra.Command, backends ...string) *backendOptions {
	o := &backendOptions{cmd: cmd, owners: map[string]string{}}
	o.name = choiceFlag(cmd, "backend", "", "`name` of the back end", backends...)
	cmd.Flags().StringSliceVar(&o.kubernetes, "kubernetes", nil,
		"`version`, as in 1.33, 1.33.4 or latest (default "+harness.DefaultKubernetes+")")
	completeFlag(cmd, "kubernetes", harness.DefaultKubernetes, "latest")

	add := func(backend string, value *string, name, usage string) {
		cmd.Flags().StringVar(value, name, "", backend+": "+usage)
		o.owners[name] = backend
	}
	add(backendKind, &o.kind.Image, "kind-image", "node `image` to use in place of kindest/node")
	add(backendKind, &o.kind.Config, "kind-config", "`file` that defines the cluster")
	add(backendLocal, &o.local.Binaries, "binaries", "`dir` that holds kube-apiserver and kube-controller-manager")
	add(backendLocal, (*string)(&o.local.Source), "binary-source", "the one `source` of those programs: conda, release or go")
	completeFlag(cmd, "binary-source", string(local.SourceConda), string(local.SourceRelease), string(local.SourceGo))
	cmd.MarkFlagsMutuallyExclusive("binaries", "binary-source")
	if slices.Contains(backends, backendExisting) {
		add(backendExisting, &o.existing.ImageRegistry, "image-registry", "`registry` to which push-images sent the fixture images")
		o.conn = connectionFlags(cmd)
		o.conn.flags.VisitAll(func(f *pflag.Flag) {
			f.Usage = backendExisting + ": " + f.Usage
			o.owners[f.Name] = backendExisting
		})
	}
	return o
}

// backend returns the chosen back end. A flag that it would ignore is an error.
func (o *backendOptions) backend(ctx context.Context) (harness.Backend, error) {
	for _, name := range slices.Sorted(maps.Keys(o.owners)) {
		if owner := o.owners[name]; owner != *o.name && o.cmd.Flags().Changed(name) {
			if name == clientcmd.RecommendedConfigPathFlag && o.cmd.Flags().Lookup("kubeconfig-out") != nil {
				return nil, errors.New("--kubeconfig is for the existing back end; to get the new cluster's, use --kubeconfig-out")
			}
			return nil, fmt.Errorf("--%s is for the %s back end; add --backend %[2]s, or leave it out", name, owner)
		}
	}
	switch *o.name {
	case backendKind:
		return o.kind, nil
	case backendExisting:
		if o.conn.rules.ExplicitPath == "" && o.conn.overrides.CurrentContext == "" {
			return nil, errors.New("--backend existing installs broken webhooks, so it never takes the current cluster for granted; name one with --kubeconfig or --context")
		}
		var err error
		o.existing.Config, err = o.conn.connect(ctx)
		return o.existing, err
	default:
		return o.local, nil
	}
}

// admit refuses to replay a bundle in a cluster that is not ours to throw away,
// before that cluster is so much as contacted.
func (o *backendOptions) admit(args []string) error {
	if i := slices.IndexFunc(args, meansBundle); i >= 0 && *o.name == backendExisting {
		return fmt.Errorf("%s: a bundle is replayed only in a throw-away cluster; use --backend local or kind", args[i])
	}
	return nil
}

// versions returns the versions asked for, or "" for the back end's default.
func (o *backendOptions) versions() []string {
	var versions []string
	for _, version := range o.kubernetes {
		versions = append(versions, strings.Fields(version)...)
	}
	if len(versions) == 0 {
		return []string{""}
	}
	return versions
}

// version is versions for a command that starts one cluster.
func (o *backendOptions) version() (string, error) {
	versions := o.versions()
	if len(versions) > 1 {
		return "", fmt.Errorf("%s starts one cluster; give --kubernetes one version", o.cmd.Name())
	}
	return versions[0], nil
}

func seedFlag(cmd *cobra.Command) *int64 {
	return cmd.Flags().Int64("seed", 0, "vary the fixtures' names, ports and layout by this `number`")
}

// clusterName is the name by which the down command knows a cluster: that of the
// directory in which its back end keeps it.
func clusterName(cluster harness.Cluster) string {
	return filepath.Base(filepath.Dir(cluster.Kubeconfig()))
}
