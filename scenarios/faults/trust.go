package faults

import (
	"context"
	"fmt"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// CARotated changes the Secret and the pods, and leaves the caBundles.
var CARotated = Fault{
	Name: "ca-rotated", Summary: "The Secret gets a new CA and certificate, and no one tells the hooks",
	Cause: diagnose.CABundleStale, Part: Certificate, Unfit: withoutSecret,
	Act: thenKillPods(func(ctx context.Context, c *kube.Client, t *Target) error {
		_, err := t.reissue(ctx, c, nil)
		return err
	}),
}

// WrongCAInSecret puts an unrelated CA beside the certificate, and in the
// caBundles, as whatever injects them would.
var WrongCAInSecret = Fault{
	Name: "wrong-ca-in-secret", Summary: "The CA in the Secret is not the one that signed the certificate",
	Cause: diagnose.CABundleStale, Part: Certificate, Unfit: withoutSecret,
	Act: func(ctx context.Context, c *kube.Client, t *Target) error {
		ca, err := pki.Issue(pki.Authority("another-ca"), nil)
		if err != nil {
			return err
		}
		err = t.editSecret(ctx, c, func(s *servingSecret) error {
			if !s.setCA(ca) {
				return fmt.Errorf("%w: it holds no CA", ErrUnfit)
			}
			return nil
		})
		if err != nil {
			return err
		}
		return t.setCABundle(ctx, c, ca.CertPEM)
	},
}

// CABundleReset empties the caBundles.
var CABundleReset = Fault{
	Name: "cabundle-reset", Summary: "The manifests are applied again, which empties the caBundle",
	Cause: diagnose.CABundleMissing, Part: Trust,
	Act: func(ctx context.Context, c *kube.Client, t *Target) error { return t.setCABundle(ctx, c, nil) },
}

// CABundleGarbled sets the caBundles to Cg==, the newline that old scaffolding
// used as a placeholder.
var CABundleGarbled = Fault{
	Name: "cabundle-garbled", Summary: "The manifests are applied again, with their placeholder caBundle",
	Cause: diagnose.CABundleInvalid, Part: Trust,
	Unfit: func(t *Target) string {
		if t.registers(kube.CRD) {
			return "an established CRD refuses a caBundle that does not parse"
		}
		return ""
	},
	Act: func(ctx context.Context, c *kube.Client, t *Target) error { return t.setCABundle(ctx, c, []byte("\n")) },
}
