package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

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
