package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// CertAboutToExpire works, and earns a warning. Compare [ShortLivedCert].
var CertAboutToExpire = Scenario{
	Name:    "cert-about-to-expire",
	Summary: "A one-year certificate has three days left",
	Labels:  []string{Certificate},

	Break: Inject(faults.CertExpiring),

	Cause: diagnose.CertExpiring,
	Cure:  Cure{Answers: plan.Answers{Warnings: true}},
}
