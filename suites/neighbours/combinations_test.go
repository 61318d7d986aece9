package neighbours

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"github.com/tenterhook/tenterhook/harness"
)

const (
	// sideBySide is enough to keep two cores busy while most trials wait.
	sideBySide = 20
	// clusterful bounds the trials of one cluster, since every diagnosis lists all
	// of its hooks.
	clusterful = 60
)

var _ = It("harms no neighbour, and cures whatever no neighbour has a stake in", Label("combinations"), func(ctx SpecContext) {
	sharing, _ := repairable()
	first, count := number("TENTERHOOK_SEED", 0), number("TENTERHOOK_NEIGHBOURS", len(sharing))
	Expect(count).To(BeNumerically(">", 0), "TENTERHOOK_NEIGHBOURS")
	trials := make([]*trial, count)
	for n := range trials {
		trials[n] = &trial{combination: draw(first + int64(n))}
	}

	start := time.Now()
	Expect(runAll(ctx, trials, GinkgoT().TempDir())).To(Succeed())
	AddReportEntry("totals", fmt.Sprintf("combinations %d to %d, in %s\n%s", first, first+count-1, time.Since(start).Round(time.Second), totals(trials)))

	var failures []string
	_, reporting := GinkgoConfiguration()
	for _, t := range trials {
		if t.failed() || reporting.Verbose {
			GinkgoWriter.Printf("%s\n%s\n", t, t.said)
		}
		if t.failed() {
			failures = append(failures, t.String())
		}
	}
	if len(failures) > 0 {
		Fail(fmt.Sprintf("%d failed; to run one again, set TENTERHOOK_SEED to its number and TENTERHOOK_NEIGHBOURS to 1\n%s", len(failures), strings.Join(failures, "\n")))
	}
})

func number(variable string, fallback int) int64 {
	GinkgoHelper()
	n, err := strconv.ParseUint(cmp.Or(os.Getenv(variable), strconv.Itoa(fallback)), 10, 62)
	Expect(err).NotTo(HaveOccurred(), variable)
	return int64(n)
}

// runAll starts the next cluster's trials while the last of the one before are
// still at work, so that a slow trial holds up no other.
func runAll(ctx context.Context, trials []*trial, stateDir string) error {
	var group errgroup.Group
	group.SetLimit(sideBySide)
	for _, batch := range batches(trials) {
		cluster := sync.OnceValues(func() (harness.Cluster, error) { return startCluster(ctx, batch[0].scenario.APIServerFlags) })
		var ended atomic.Int64
		for _, t := range batch {
			group.Go(func() error {
				defer GinkgoRecover()
				c, startErr := cluster()
				err := startErr
				if err == nil {
					err = t.run(ctx, c, filepath.Join(stateDir, fmt.Sprint(t.number)))
				}
				if err != nil {
					t.verdict, t.why = notRun, err.Error()
				}
				if ended.Add(1) < int64(len(batch)) || startErr != nil {
					return startErr
				}
				return harness.Close(ctx, c)
			})
		}
	}
	return errors.Join(group.Wait(), ctx.Err())
}

// batches groups trials by the cluster that they run in.
func batches(trials []*trial) [][]*trial {
	var all [][]*trial
	open := -1
	for _, t := range trials {
		switch {
		case solitary(t.scenario):
			all = append(all, []*trial{t})
		case open < 0 || len(all[open]) == clusterful:
			all, open = append(all, []*trial{t}), len(all)
		default:
			all[open] = append(all[open], t)
		}
	}
	return all
}
