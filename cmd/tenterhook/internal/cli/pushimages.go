package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tenterhook/tenterhook/fixtures/images"
)

func newPushImages(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push-images REGISTRY",
		Short: "Push the fixture images, for --backend existing",
		Long: `Push the fixture images to a registry that your cluster can pull from. It needs
no Docker engine, and signs in with what "docker login" saved.`,
		Example: `  tenterhook push-images registry.example.com/team
  tenterhook run --backend existing --context staging \
    --image-registry registry.example.com/team`,
		GroupID: groupScenarios,
		Args:    atMost(1),
	}
	archs := cmd.Flags().StringSlice("arch", []string{"amd64", "arm64"}, "`architectures` of the cluster's nodes")
	completeFlag(cmd, "arch", *archs...)
	format := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return usageError(cmd, errors.New("name a registry, such as registry.example.com/team"))
		}
		registry, err := images.ParseRegistry(args[0])
		if err != nil {
			return err
		}
		a.progress.say("Building the fixture images and pushing them to " + string(registry))
		pushed, err := registry.Push(cmd.Context(), slices.Compact(slices.Sorted(slices.Values(*archs)))...)
		if err != nil {
			return err
		}
		if *format == formatJSON {
			return a.printJSON(struct {
				Images []string `json:"images"`
			}{pushed})
		}
		a.progress.clear()
		for _, image := range pushed {
			fmt.Fprintln(a.Out, image)
		}
		return nil
	}
	return cmd
}
