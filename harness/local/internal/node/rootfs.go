package node

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
)

// rootFS is a container's file system: its mounts, and nothing else.
type rootFS struct {
	// mounts has the outer ones first.
	mounts  []mount
	volumes *atomic.Pointer[volumes]
}

type mount struct {
	path, volume, subPath string
	// frozen is the volume at the container's start: a subPath gets no updates.
	frozen files
}

func (w *worker) rootFS(spec *corev1.Container, env map[string]string) fs.FS {
	root := rootFS{volumes: &w.volumes}
	for _, m := range spec.VolumeMounts {
		root.mounts = append(root.mounts, mount{
			path:    path.Join(".", path.Join("/", m.MountPath)),
			volume:  m.Name,
			subPath: path.Clean(cmp.Or(m.SubPath, expand(m.SubPathExpr, env))),
			frozen:  (*w.volumes.Load())[m.Name],
		})
	}
	slices.SortStableFunc(root.mounts, func(a, b mount) int { return len(a.path) - len(b.path) })
	return root
}

func (r rootFS) tree() fstest.MapFS {
	tree := fstest.MapFS{}
	for _, m := range r.mounts {
		maps.DeleteFunc(tree, func(name string, _ *fstest.MapFile) bool { return strings.HasPrefix(name, m.path+"/") })
		// This stands when a subPath names nothing, as it does on a real node.
		tree[m.path] = &fstest.MapFile{Mode: fs.ModeDir | 0o755}
		contents, prefix := m.frozen, m.subPath+"/"
		if m.subPath == "." {
			contents, prefix = (*r.volumes.Load())[m.volume], ""
		}
		for name, data := range contents {
			if rest, ok := strings.CutPrefix(name+"/", prefix); ok {
				tree[path.Join(m.path, rest)] = &fstest.MapFile{Data: data, Mode: 0o644}
			}
		}
	}
	return tree
}

// Open fails in the operating system's words, which end up in the pod's log.
func (r rootFS) Open(name string) (fs.File, error) {
	file, err := r.tree().Open(name)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: syscall.ENOENT}
	}
	return file, nil
}

// ReadFile implements [fs.ReadFileFS].
func (r rootFS) ReadFile(name string) ([]byte, error) {
	if info, err := fs.Stat(r, name); err != nil {
		return nil, err
	} else if info.IsDir() {
		return nil, &fs.PathError{Op: "read", Path: name, Err: syscall.EISDIR}
	}
	return r.tree().ReadFile(name)
}
