package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// connection holds kubectl's connection flags.
type connection struct {
	flags     *pflag.FlagSet
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

// connectionFlags adds kubectl's connection flags. Help shows the usual few.
func connectionFlags(cmd *cobra.Command) *connection {
	c := &connection{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	c.rules.MigrationRules = nil // a migration would write the user's kubeconfig

	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.CurrentContext.Description = "`name` of the kubeconfig context to use"
	flags := pflag.NewFlagSet("connection", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&c.overrides, flags, names)
	flags.VisitAll(func(f *pflag.Flag) { f.Hidden = f.Name != clientcmd.FlagContext })
	flags.StringVar(&c.rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "",
		"kubeconfig `file`; kubectl's other connection flags work too")
	cmd.Flags().AddFlagSet(flags)
	c.flags = flags
	return c
}

// connect returns the credentials of a cluster that has just answered.
func (c *connection) connect(ctx context.Context) (*rest.Config, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(c.rules, &c.overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; pass --kubeconfig or --context, or set KUBECONFIG")
	}
	var client *discovery.DiscoveryClient
	if err == nil {
		client, err = discovery.NewDiscoveryClientForConfig(config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w; check --kubeconfig, --context and KUBECONFIG", err)
	}

	patience := cmp.Or(config.Timeout, 15*time.Second)
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = client.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(brief).Error()
	var transport *url.Error
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case apierrors.IsUnauthorized(err):
		return nil, fmt.Errorf("the cluster at %s refused the credentials; log in again or choose another --context", config.Host)
	case err == nil, apierrors.IsForbidden(err), apierrors.IsTooManyRequests(err):
		return config, nil
	case brief.Err() != nil:
		err = fmt.Errorf("no answer in %s", patience)
	case errors.As(err, &transport):
		err = transport.Err
	}
	return nil, fmt.Errorf("cannot reach the cluster at %s: %w; check that it is up, or choose another --context", config.Host, err)
}
