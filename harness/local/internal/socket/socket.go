// Package socket binds Unix sockets in directories of any depth.
package socket

import (
	"fmt"
	"os"
	"path/filepath"
)

// maxPath is the longest socket path on macOS; Linux allows four bytes more.
const maxPath = 103

// Bind calls bind with a name for path that fits in a socket address, and that
// is valid during the call only. Peers dial the socket by a relative path.
func Bind[T any](path string, bind func(short string) (T, error)) (T, error) {
	if len(path) <= maxPath {
		return bind(path)
	}
	var none T
	// TMPDIR may be just as deep.
	detour, err := os.MkdirTemp("/tmp", "tenterhook-")
	if err != nil {
		return none, fmt.Errorf("shorten %s: %w", path, err)
	}
	defer os.RemoveAll(detour)
	link := filepath.Join(detour, "dir")
	if err := os.Symlink(filepath.Dir(path), link); err != nil {
		return none, fmt.Errorf("shorten %s: %w", path, err)
	}
	return bind(filepath.Join(link, filepath.Base(path)))
}
