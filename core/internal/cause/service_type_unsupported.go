package cause

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

var serviceTypeUnsupported = &Cause{
	ID: "service-type-unsupported", Family: Routing,
	Title:       "The API server cannot route to this type of Service",
	Explanation: "By default the API server dials a Service's ClusterIP, which a headless Service lacks. With --enable-aggregator-routing it picks an endpoint, which an ExternalName lacks.",
	Tell:        "kubectl get service shows None as the cluster IP, or the type ExternalName.",
	Repair:      "Give the hook a Service with a ClusterIP, or register an outside server by its URL.",
	Symptoms:    Weights{symptom.NoRoute: 2},
	check:       checkServiceType,
}

func checkServiceType(in *input) *Finding {
	if in.Service == nil || in.Hooks[0].URL != "" {
		return nil
	}
	refused := in.FailedCall != nil &&
		(strings.Contains(in.FailedCall.Error, "cannot route to service") || strings.Contains(in.FailedCall.Error, "unsupported service"))
	if in.Service.ExternalName != "" && refused {
		return found("Service %s is an ExternalName, and this API server calls only a Service's endpoints.", in.Name).
			repairedBy(remedy.ByHand("register the hook by its url, https://%s, instead", in.Service.ExternalName))
	}
	called := in.FailedCall != nil || in.CallPassed()
	if in.Service.ClusterIP != corev1.ClusterIPNone || called && !refused {
		return nil
	}
	f := found("Service %s is headless, so the API server has no address to call.", in.Name).at(in.Service.Source).
		repairedBy(remedy.ByHand("delete Service %s and create it again without clusterIP: None, or give the hook a second Service, with a certificate for its name", in.Name))
	if refused {
		return f
	}
	// A hook that fails open gives no error, ever, so the default setting has to decide.
	skipped := len(in.Answers) > 0 && slices.ContainsFunc(in.Hooks, backend.FailsOpen)
	return f.because("only an API server with --enable-aggregator-routing can call it, and no call showed that this is one").warningIf(!skipped)
}
