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
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The auth providers that kubectl has.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenterhook/tenterhook/internal/kubeconfig"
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

// patience is how long a cluster has for its first answer.
const patience = 15 * time.Second

// connect returns the credentials of a cluster that has just answered.
func (c *connection) connect(ctx context.Context) (*rest.Config, error) {
	config, err := c.logIn(ctx)
	if err != nil {
		return nil, err
	}
	return config, reach(ctx, config, cmp.Or(config.Timeout, patience))
}

// logIn reads the kubeconfig and gets its credentials, for as long as that takes.
func (c *connection) logIn(ctx context.Context) (*rest.Config, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(c.rules, &c.overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; pass --kubeconfig or --context, or set KUBECONFIG")
	}
	if err == nil {
		_, err = rest.HTTPClientFor(config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w; check --kubeconfig, --context and KUBECONFIG", err)
	}
	if err := kubeconfig.LogIn(ctx, config); err != nil {
		return nil, fmt.Errorf("cannot log in to the cluster at %s: %w", config.Host, err)
	}
	return config, nil
}

// reach fails unless the cluster answers in time.
func reach(ctx context.Context, config *rest.Config, limit time.Duration) error {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err = client.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(brief).Error()
	var transport *url.Error
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the cluster at %s refused the credentials; log in again or choose another --context", config.Host)
	case err == nil, apierrors.IsForbidden(err), apierrors.IsTooManyRequests(err):
		return nil
	case brief.Err() != nil:
		err = fmt.Errorf("no answer in %s", limit)
	case errors.As(err, &transport):
		err = transport.Err
	}
	return fmt.Errorf("cannot reach the cluster at %s: %w; check that it is up, or choose another --context", config.Host, err)
}
