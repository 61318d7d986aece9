package existing

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// ref names an object or, with no name, a collection.
type ref struct {
	Resource  schema.GroupVersionResource `json:"resource"`
	Namespace string                      `json:"namespace,omitempty"`
	Name      string                      `json:"name,omitempty"`
	// UID keeps clean-up from deleting a namesake that someone else made.
	UID types.UID `json:"uid,omitempty"`
}

// String is as in "secrets tools/webhook-tls".
func (r ref) String() string {
	return strings.TrimSpace(r.Resource.GroupResource().String() + " " + path.Join(r.Namespace, r.Name))
}

// ledger is the record of what must be removed. It is on disk before the cluster
// changes, so that it outlives a process that is killed. What lies in a created
// namespace, or belongs to a created CRD, goes with that and is not listed.
type ledger struct {
	Created []ref `json:"created"`
	// Unanswered holds a collection for each create whose outcome is not known.
	Unanswered []ref `json:"unanswered"`
}

const ledgerFile = "created.json"

func (l *ledger) save(dir string) error {
	text, err := json.Marshal(l)
	if err == nil {
		err = renameio.WriteFile(filepath.Join(dir, ledgerFile), text, 0o600)
	}
	if err != nil {
		return fmt.Errorf("record what is created: %w", err)
	}
	return nil
}

func loadLedger(dir string) (*ledger, error) {
	var l ledger
	text, err := os.ReadFile(filepath.Join(dir, ledgerFile))
	if err == nil {
		err = json.Unmarshal(text, &l)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the record of what was created, in %s: %w", dir, err)
	}
	return &l, nil
}

// runLabel holds the run's name on each object in the ledger. One whose reply was
// lost is found by it.
const runLabel = "tenterhook.local/run"
