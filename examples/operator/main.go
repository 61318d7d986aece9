// Command widget-operator is a small operator with admission and conversion
// webhooks. It is here to be drilled.
package main

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"log"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	v1 "example.com/widget-operator/api/v1"
	v2 "example.com/widget-operator/api/v2"
)

var (
	name      = flag.String("name", "", "name of the Service and of the webhook configurations")
	namespace = flag.String("namespace", "", "namespace of the Service")
	webhooks  = flag.Bool("webhooks", true, "serve the webhooks")
	secret    = flag.String("cert-secret", "", "Secret in which to keep a certificate of our own making")
	certDir   = flag.String("cert-dir", "", "directory that holds somebody else's certificate, in place of that")
)

func main() {
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientscheme.AddToScheme, apiextensionsv1.AddToScheme, v1.AddToScheme, v2.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return err
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}

	serving := webhook.Options{CertDir: *certDir}
	if *webhooks && *secret != "" {
		// The manager's cache is no use here: filling it may need the converter.
		direct, err := client.New(config, client.Options{Scheme: scheme})
		if err != nil {
			return err
		}
		r := &rotator{client: direct, namespace: *namespace, name: *name, secret: *secret}
		go r.keep(ctx)
		serving.TLSOpts = append(serving.TLSOpts, func(c *tls.Config) { c.GetCertificate = r.certificate })
	}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme: scheme, WebhookServer: webhook.NewServer(serving),
		HealthProbeBindAddress: ":8081", Metrics: metrics.Options{BindAddress: "0"},
	})
	if err != nil {
		return err
	}

	err = ctrl.NewControllerManagedBy(manager).For(&v1.Widget{}).
		Complete(reconcile.AsReconciler(manager.GetClient(), reconciler{manager.GetClient()}))
	ready := healthz.Ping
	if *webhooks {
		// This serves /convert as well, since the scheme has two versions.
		err = errors.Join(err, ctrl.NewWebhookManagedBy(manager, &v1.Widget{}).WithDefaulter(rules{}).WithValidator(rules{}).Complete())
		ready = manager.GetWebhookServer().StartedChecker()
	}
	if err := errors.Join(err, manager.AddReadyzCheck("serving", ready)); err != nil {
		return err
	}
	return manager.Start(ctx)
}
