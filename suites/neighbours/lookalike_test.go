package neighbours

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/fixtures"
)

// These mean nothing to the server, whatever their names suggest.
var (
	keyNameVariable  = corev1.EnvVar{Name: "KMS_KEY_NAME", Value: "orders"}
	certNameVariable = corev1.EnvVar{Name: "SIGNING_CERT_NAME", Value: "orders-signing"}

	lookAlikeVariables = []corev1.EnvVar{
		keyNameVariable,
		certNameVariable,
		{Name: "DATABASE_PORT", Value: "5432"},
		{Name: "UPSTREAM_CERT_DIR", Value: "/etc/upstream"},
		{Name: "SMTP_TLS_SECRET", Value: "mail-tls"},
		{Name: "SLACK_WEBHOOK_ENABLED", Value: "false"},
	}
)

// addLookAlike runs a healthy app without hooks, whose Deployment, Service and
// Secret are named like the backend's.
func (s *site) addLookAlike(ctx context.Context, suffix string) error {
	twin, err := fixtures.App{
		Namespace: s.app.Namespace, Name: s.app.Name + suffix, Service: s.app.Service + suffix, Secret: s.app.Secret + suffix,
	}.Build(s.Cluster.Image)
	if err != nil {
		return err
	}
	// Its pods belong to no product that the backend's Service may select.
	own := map[string]string{fixtures.NameLabel: twin.App.Name, neighbourLabel: twin.App.Name}
	twin.Service.Spec.Selector, twin.Deployment.Spec.Template.Labels = own, own
	twin.Pod().ServiceAccountName, twin.Pod().AutomountServiceAccountToken = s.app.Name, new(false)
	if err := s.place(ctx, twin.Secret, twin.Service); err != nil {
		return err
	}
	return s.runDeployment(ctx, twin.Deployment.Spec.Template)
}
