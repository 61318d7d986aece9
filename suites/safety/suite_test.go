package safety

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/harness/specs"
	"github.com/tenterhook/tenterhook/internal/undertest"
	"github.com/tenterhook/tenterhook/suites/internal/parallel"
)

func TestSafety(t *testing.T) {
	scope := os.Getenv("TENTERHOOK_SAFETY")
	g := NewWithT(t)
	g.Expect(scope).To(BeElementOf("", "all"), "TENTERHOOK_SAFETY")
	seed, err := strconv.ParseInt(cmp.Or(os.Getenv("TENTERHOOK_SEED"), "0"), 10, 64)
	g.Expect(err).NotTo(HaveOccurred(), "TENTERHOOK_SEED")
	chosen, version = selection{all: scope == "all", seed: seed}, undertest.Kubernetes()
	parallel.RunSpecs(t, "safety", 12, deploy)
}

var (
	version string
	// shared is the cluster of every spec that does not need one to itself.
	shared *cluster
)

// handle is what the first process tells the others about that cluster.
type handle struct {
	Cluster  []byte
	AuditLog string
}

var _ = SynchronizedBeforeSuite(func(ctx SpecContext) []byte {
	backend := newAuditing()
	data, err := json.Marshal(handle{specs.StartCluster(ctx, backend, version), backend.log})
	Expect(err).NotTo(HaveOccurred())
	return data
}, func(ctx SpecContext, data []byte) {
	var h handle
	Expect(json.Unmarshal(data, &h)).To(Succeed())
	shared = connect(ctx, specs.JoinCluster(h.Cluster), h.AuditLog)
})

// patience bounds a case on a busy machine. No passing case waits for it.
const patience = 3 * time.Minute

// early starts the longest specs first, so that the suite does not end waiting for them.
const early = SpecPriority(1)

// withPatience bounds one install. A SpecTimeout would not do, since a spec may
// make one for each write of a repair.
func withPatience(ctx context.Context) context.Context {
	ctx, cancel := context.WithTimeout(ctx, patience)
	DeferCleanup(cancel)
	return ctx
}
