package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/bundle"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/report"
)

// captureReport is the JSON document of a capture.
type captureReport struct {
	File string `json:"file"`
	bundle.Statement
	Unchecked []snapshot.Unchecked `json:"unchecked"`
}

func newCapture(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "capture --out FILE",
		Short: "Save the evidence as a file to attach to a bug report",
		Long: `Save what diagnose sees as one JSON file, a bundle. Whoever gets it can diagnose
it, and rebuild the failure in a throw-away cluster.

It changes nothing in the cluster. The file holds names, images and public
certificates, and no key, token or other Secret value. It starts with a list of
what it holds; read it before you send it.`,
		Example: `  tenterhook capture --out webhook.bundle --hook cert-manager-webhook

  # The maintainer's side
  tenterhook diagnose -f webhook.bundle
  tenterhook up webhook.bundle`,
		GroupID: groupCluster,
		Args:    atMost(0),
	}
	conn, format, options := connectionFlags(cmd), outputFlag(cmd), scopeFlags(cmd)
	out := cmd.Flags().String("out", "", "write the bundle to this `file`, or to standard output for -")

	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && invalid.GetFlag().Name == "output" {
			err = fmt.Errorf("%w; the file to write is --out", err)
		}
		return usageError(cmd, err)
	})

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *out == "" {
			return usageError(cmd, errors.New("--out FILE is required"))
		}
		if err := checkBundlePath(*out); err != nil {
			return err
		}
		config, err := conn.connect(cmd.Context())
		if err != nil {
			return err
		}
		a.progress.sayOnTerminal("examining the hooks")
		snap, err := core.Inspect(cmd.Context(), config, *options)
		if err != nil {
			return err
		}
		captured, err := bundle.New(snap)
		if err != nil {
			return err
		}
		a.progress.clear()
		return a.deliver(captured, *out, *format)
	}
	return cmd
}

// checkBundlePath lets a capture replace only an earlier one, or an empty file.
func checkBundlePath(path string) error {
	if path == "-" {
		return nil
	}
	if err := prepareFile("--out", path); err != nil {
		return err
	}
	if info, err := os.Lstat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > 0 && !isBundle(path)) {
		return fmt.Errorf("%s exists and is not a bundle; give --out another path", path)
	}
	return prepareDir("--out", filepath.Dir(path))
}

// isBundle reports whether a file claims to be a bundle, whole or not.
func isBundle(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, bundle.SniffSize)) // What cannot be read is no bundle.
	return bundle.Is(start)
}

func (a *app) deliver(captured *bundle.Bundle, path, format string) error {
	if path == "-" {
		data, err := captured.Encode()
		if err == nil {
			_, err = a.Out.Write(data)
		}
		return err
	}
	if err := captured.WriteFile(path); err != nil {
		return err
	}
	unchecked := append([]snapshot.Unchecked{}, captured.Snapshot.Unchecked...)
	if format == formatJSON {
		return a.printJSON(captureReport{path, captured.Statement, unchecked})
	}
	t, found := report.For(a.Out), captured.Found
	if len(found) == 0 {
		found = []string{"no fault; capture while the failure lasts"}
	}
	_, err := io.WriteString(a.Out, t.Good("✓")+" Wrote "+t.Bold(path)+"   "+t.Dim("read it before you send it")+"\n\n"+
		t.Field("Found", found...)+t.Field("Kept", captured.Kept...)+t.Field("Left out", captured.LeftOut...)+t.Unchecked(unchecked))
	return err
}
