package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
)

// savedResults holds the flags that say where a run or a drill saves its results.
type savedResults struct{ junit, artifacts string }

func resultFlags(cmd *cobra.Command) *savedResults {
	var s savedResults
	cmd.Flags().StringVar(&s.junit, "junit", "", "also write the results to this JUnit `file`")
	cmd.Flags().StringVar(&s.artifacts, "artifacts", "", "`dir` for the objects, events and logs of failures (default a temporary one)")
	return &s
}

func (s *savedResults) prepare() error {
	return errors.Join(prepareDir("--artifacts", s.artifacts), prepareFile("--junit", s.junit))
}

// prepareDir makes a directory for output, so that a bad path shows before the
// work and not after it.
func prepareDir(flag, dir string) error {
	if dir == "" {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return unwritable(flag, err)
	}
	return checkWritable(flag, dir)
}

// prepareFile is prepareDir for a file.
func prepareFile(flag, path string) error {
	switch info, err := os.Stat(path); {
	case path == "":
		return nil
	case err != nil:
		return prepareDir(flag, filepath.Dir(path))
	case info.IsDir():
		return fmt.Errorf("%s is a directory; give %s the name of a file", path, flag)
	}
	return checkWritable(flag, path)
}

func checkWritable(flag, path string) error {
	if err := unix.Access(path, unix.W_OK); err != nil {
		return unwritable(flag, fmt.Errorf("%s: %w", path, err))
	}
	return nil
}

func unwritable(flag string, err error) error {
	return fmt.Errorf("cannot write there: %w; give %s another path", err, flag)
}
