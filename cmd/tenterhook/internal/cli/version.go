package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/tenterhook/tenterhook/harness"
)

func newVersion(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  tenterhook version -o json",
		Args:    atMost(0),
	}
	format := outputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		v := struct {
			Version    string `json:"version"`
			Go         string `json:"go"`
			Platform   string `json:"platform"`
			Kubernetes string `json:"defaultKubernetes"`
		}{buildVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH, harness.DefaultKubernetes}
		if *format == formatJSON {
			return a.printJSON(v)
		}
		_, err := fmt.Fprintf(a.Out, "tenterhook %s\n%s %s, Kubernetes %s by default\n", v.Version, v.Go, v.Platform, v.Kubernetes)
		return err
	}
	return cmd
}

// buildVersion is what the go command stamped: the module's version, or one made
// from the checkout's tag and commit.
func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
