package faults

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/fixtures/kube"
)

func TestOtherBackendsHooksAreLeftAlone(t *testing.T) {
	byService := func(namespace, name string) any {
		service := map[string]any{"namespace": namespace, "name": name}
		return map[string]any{"name": namespace + "/" + name, "clientConfig": map[string]any{"service": service}}
	}
	own, moved, other := byService("shop", "webhook"), byService("elsewhere", "webhook"), byService("shop", "other")
	byURL := map[string]any{"name": "url", "clientConfig": map[string]any{"url": "https://hook.invalid"}}

	target := &Target{Namespace: "shop", Service: "webhook"}
	for want, hooks := range map[string][]any{
		"shop/webhook":      {byURL, other, moved, own},
		"elsewhere/webhook": {byURL, other, moved},
		"url":               {byURL, other},
	} {
		registration := kube.Named(kube.ValidatingConfiguration, "", "shared")
		registration.Object["webhooks"] = hooks
		NewWithT(t).Expect(target.hooksIn(registration)).To(ConsistOf(HaveField("Name", want)))
	}
}
