package scenarios

import (
	"context"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// StrandedVersion is an upgrade that drops a version. The API server refuses that
// while status.storedVersions lists it, so the user edited the status, without
// migrating the objects first.
var StrandedVersion = Scenario{
	Name:    "stranded-version",
	Summary: "A version is removed from a CRD while objects are still stored in it",
	Labels:  []string{Versions, Conversion},

	Fixture: fixtures.App{Hooks: fixtures.Conversion},
	Break: func(ctx context.Context, s *Stage) error {
		crd := s.Fixture.CRDs[0]
		if err := setVersions(ctx, s, fixtures.PreferredVersion, fixtures.StorageVersion); err != nil {
			return err
		}
		status := []byte(`{"status":{"storedVersions":["` + fixtures.PreferredVersion + `"]}}`)
		_, err := s.Client.Dynamic.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).
			Patch(ctx, crd.Name, types.MergePatchType, status, metav1.PatchOptions{}, "status")
		if err != nil {
			return err
		}
		return setVersions(ctx, s, fixtures.PreferredVersion, "v1alpha1")
	},

	Symptoms: []Symptom{{ID: symptom.UnknownVersion, Text: "request to convert CR from an invalid group/version: {group}/v1beta1"}},

	Cause:    diagnose.StoredVersionStranded,
	Mentions: []string{fixtures.StorageVersion},
	Cure: Cure{Summary: "put the version back", ByHand: func(ctx context.Context, s *Stage) error {
		return setVersions(ctx, s, fixtures.PreferredVersion, "v1alpha1", fixtures.StorageVersion)
	}},
}

// setVersions replaces the versions of the fixture's CRD. The first is stored.
func setVersions(ctx context.Context, s *Stage, versions ...string) error {
	crd := s.Fixture.CRDs[0]
	return s.Client.Update(ctx, crd, func() error {
		crd.Spec.Versions = s.Fixture.App.CRD(crd.Spec.Names.Kind, versions...).Spec.Versions
		return nil
	})
}
