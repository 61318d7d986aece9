package binaries

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/harness/internal/release"
)

// ReleaseSite is where Kubernetes publishes its builds.
const ReleaseSite = "https://dl.k8s.io/release"

// Download fetches the official builds, which exist for Linux only.
type Download struct {
	Site string
	// Patience is how long the site may keep silent: by default 5 seconds when
	// asked for a checksum, so that an unreachable site soon gives way to the
	// next source, and six times that during a download.
	Patience time.Duration
}

// Name implements [Source].
func (Download) Name() string { return "release download" }

func (d Download) patience() time.Duration { return cmp.Or(d.Patience, 5*time.Second) }

// Versions implements [Source].
func (d Download) Versions(ctx context.Context, query release.Query) ([]string, error) {
	marker := "/stable.txt"
	if query.Minor != "" {
		marker = "/stable-" + query.Minor + ".txt"
	}
	version, err := d.firstWord(ctx, marker)
	if err != nil {
		return nil, err
	}
	return []string{version}, nil
}

// Fetch implements [Source].
func (d Download) Fetch(ctx context.Context, job Job) error {
	for _, program := range programs() {
		path := fmt.Sprintf("/v%s/bin/%s/%s/%s", job.Version, runtime.GOOS, runtime.GOARCH, program)
		want, err := d.firstWord(ctx, path+".sha256")
		if err != nil {
			return err
		}
		file, err := os.OpenFile(filepath.Join(job.Out, program), os.O_CREATE|os.O_WRONLY, 0o755)
		if err != nil {
			return err
		}
		hash := sha256.New()
		announced := int64(-1)
		err = d.get(ctx, path, 6*d.patience(), maxProgram, io.MultiWriter(file, hash), func(done, total int64) {
			if quarter := 4 * done / max(total, done, 1); quarter > announced {
				announced = quarter
				job.Progress(fmt.Sprintf("Downloading %s %s: %d%%", program, job.Version, 25*quarter))
			}
		})
		if err := errors.Join(err, file.Close()); err != nil {
			return fmt.Errorf("%s: %w", program, err)
		}
		if !strings.EqualFold(hex.EncodeToString(hash.Sum(nil)), want) {
			return fmt.Errorf("%s does not match its published SHA-256 checksum", program)
		}
	}
	return nil
}

const (
	maxText    = 4 << 10
	maxProgram = 1 << 30
)

func (d Download) firstWord(ctx context.Context, path string) (string, error) {
	var text strings.Builder
	if err := d.get(ctx, path, d.patience(), maxText, &text, func(int64, int64) {}); err != nil {
		return "", err
	}
	for word := range strings.FieldsSeq(text.String()) {
		return word, nil
	}
	return "", fmt.Errorf("%s is empty", path)
}

// get copies a file from the site, and gives up when no byte comes for too long.
func (d Download) get(ctx context.Context, path string, patience time.Duration, limit int64, out io.Writer, progress func(done, total int64)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(patience, func() { cancel(fmt.Errorf("no answer for %s", patience)) })
	defer stall.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.Site+path, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return cmp.Or(errors.Unwrap(err), err) // The URL would only lengthen the line.
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound:
		return fmt.Errorf("%w for %s/%s", errNoSuchVersion, runtime.GOOS, runtime.GOARCH)
	default:
		return errors.New(http.StatusText(response.StatusCode))
	}
	done, total := int64(0), response.ContentLength
	_, err = io.Copy(io.MultiWriter(out, writerFunc(func(p []byte) {
		stall.Reset(patience)
		done += int64(len(p))
		progress(done, total)
	})), http.MaxBytesReader(nil, response.Body, limit))
	return err
}

// writerFunc watches a stream go by.
type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}
