package kind

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/kind/pkg/cluster/nodeutils"

	"github.com/tenterhook/tenterhook/fixtures/images"
)

// LoadImages puts images on every node. Each is the path of an archive, as
// "docker save" writes, or the name of an image that Docker already holds.
//
// A pod finds such an image unless its imagePullPolicy is Always, which is the
// default for the tag "latest".
func (c *Cluster) LoadImages(ctx context.Context, images ...string) error {
	for _, image := range images {
		if err := c.loadImage(ctx, image); err != nil {
			return fmt.Errorf("load image %s: %w", image, err)
		}
	}
	return nil
}

func (c *Cluster) loadImage(ctx context.Context, image string) error {
	if info, err := os.Stat(image); err == nil && info.Mode().IsRegular() || looksLikePath(image) {
		return c.loadFile(ctx, image)
	}
	file, err := os.CreateTemp(c.dir.Path, "image-*.tar")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := file.Close(); err != nil {
		return err
	}
	if _, err := docker(ctx, "save", "--output="+file.Name(), "--", image); err != nil {
		return fmt.Errorf("%w; build or pull it first, or give the path of an archive", err)
	}
	return c.loadFile(ctx, file.Name())
}

func looksLikePath(image string) bool {
	return strings.HasPrefix(image, ".") || strings.HasPrefix(image, "/") || strings.HasSuffix(image, ".tar")
}

func (c *Cluster) loadFile(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// kind takes no context, but stops when its input does.
	defer context.AfterFunc(ctx, func() { file.Close() })()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return c.loadArchive(io.NewSectionReader(file, 0, info.Size()))
}

// loadFixtures gives each image an archive to itself. containerd names what it
// imports after the archive's digest too, and pods may report that as imageID.
func (c *Cluster) loadFixtures(ctx context.Context, fixtures []images.Image) error {
	for _, image := range fixtures {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		var archive bytes.Buffer
		if err := image.Save(&archive); err != nil {
			return err
		}
		if err := c.loadArchive(io.NewSectionReader(bytes.NewReader(archive.Bytes()), 0, int64(archive.Len()))); err != nil {
			return fmt.Errorf("load image %s: %w", image.Name, err)
		}
	}
	return nil
}

func (c *Cluster) loadArchive(archive *io.SectionReader) error {
	var group errgroup.Group
	for _, node := range c.nodes {
		group.Go(func() error {
			return withCommandOutput(nodeutils.LoadImageArchive(node, io.NewSectionReader(archive.Outer())))
		})
	}
	return group.Wait()
}
