package main

import (
	"context"
	"crypto/tls"
	"errors"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "example.com/widget-operator/api/v1"
)

const (
	checkEvery  = 2 * time.Second
	renewBefore = 60 * 24 * time.Hour
)

// rotator keeps a certificate in a Secret, serves it, and has the hooks trust it.
// Doing that again and again, not once at the start, is what gets the operator
// through a drill unaided.
type rotator struct {
	client                  client.Client
	namespace, name, secret string
	current                 atomic.Pointer[tls.Certificate]
}

func (r *rotator) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if current := r.current.Load(); current != nil {
		return current, nil
	}
	return nil, errors.New("there is no certificate yet")
}

func (r *rotator) keep(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := r.check(ctx); err != nil {
			klog.ErrorS(err, "Could not keep the certificate")
		}
	}, checkEvery)
}

func (r *rotator) check(ctx context.Context) error {
	host := r.name + "." + r.namespace + ".svc"
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: r.secret}}
	load := func() (tls.Certificate, error) {
		return tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	}
	_, err := controllerutil.CreateOrUpdate(ctx, r.client, secret, func() error {
		if pair, err := load(); err == nil && pair.Leaf.VerifyHostname(host) == nil && time.Until(pair.Leaf.NotAfter) > renewBefore {
			return nil
		}
		chain, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
		secret.Data = map[string][]byte{corev1.TLSCertKey: chain, corev1.TLSPrivateKeyKey: key}
		return err
	})
	if err != nil {
		return err
	}
	pair, err := load()
	if err != nil {
		return err
	}
	r.current.Store(&pair)
	// The chain ends in its own CA, so it serves as the bundle.
	return r.inject(ctx, secret.Data[corev1.TLSCertKey])
}

func (r *rotator) inject(ctx context.Context, bundle []byte) error {
	var (
		mutating   admissionv1.MutatingWebhookConfiguration
		validating admissionv1.ValidatingWebhookConfiguration
		crd        apiextensionsv1.CustomResourceDefinition
	)
	return errors.Join(
		r.edit(ctx, r.name, &mutating, func() {
			for i := range mutating.Webhooks {
				mutating.Webhooks[i].ClientConfig.CABundle = bundle
			}
		}),
		r.edit(ctx, r.name, &validating, func() {
			for i := range validating.Webhooks {
				validating.Webhooks[i].ClientConfig.CABundle = bundle
			}
		}),
		r.edit(ctx, "widgets."+v1.GroupVersion.Group, &crd, func() {
			if webhook := crd.Spec.Conversion.Webhook; webhook != nil {
				webhook.ClientConfig.CABundle = bundle
			}
		}),
	)
}

// edit writes only if change has changed something.
func (r *rotator) edit(ctx context.Context, name string, object client.Object, change func()) error {
	if err := r.client.Get(ctx, client.ObjectKey{Name: name}, object); err != nil {
		return err
	}
	before := object.DeepCopyObject()
	if change(); equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	return r.client.Update(ctx, object)
}
