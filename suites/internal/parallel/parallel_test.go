package parallel

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestEachFlagKeepsItsValue(t *testing.T) {
	ginkgoFlags, suiteFlags := splitFlags(strings.Fields("-test.v=true -ginkgo.focus ginkgo.x -seed -1 -test.run TestA --ginkgo.v -pairs=0"))
	g := NewWithT(t)
	g.Expect(ginkgoFlags).To(HaveExactElements("--focus", "ginkgo.x", "--v"))
	g.Expect(suiteFlags).To(HaveExactElements("-seed", "-1", "-pairs=0"))
}
