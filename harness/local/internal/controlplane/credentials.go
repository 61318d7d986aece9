package controlplane

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"os"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/harness/local/internal/network"
	"github.com/tenterhook/tenterhook/internal/kubeconfig"
)

const (
	masters          = "system:masters"
	frontProxyClient = "front-proxy-client"
)

func client(user string, groups ...string) *x509.Certificate {
	return &x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
}

// writeCredentials makes the API server's keys, named as kubeadm names them.
func (c *ControlPlane) writeCredentials() error {
	serving := pki.Server(append(pki.ServiceNames("default", "kubernetes"), "localhost", loopback, network.APIServerIP)...)
	issued := map[string]*pki.Pair{}
	for _, want := range []struct {
		name, issuer string
		template     *x509.Certificate
	}{
		{"ca", "", pki.Authority("kubernetes")},
		{"apiserver", "ca", serving},
		{"apiserver-kubelet-client", "ca", client("kube-apiserver-kubelet-client", masters)},
		{"front-proxy-ca", "", pki.Authority("front-proxy-ca")},
		{frontProxyClient, "front-proxy-ca", client(frontProxyClient)},
		{"sa", "", pki.Authority("service-accounts")},
	} {
		pair, err := pki.Issue(want.template, issued[want.issuer])
		if err != nil {
			return err
		}
		issued[want.name] = pair
		if err := errors.Join(
			os.WriteFile(c.path(want.name+".crt"), pair.CertPEM, 0o600),
			os.WriteFile(c.path(want.name+".key"), pair.KeyPEM, 0o600),
		); err != nil {
			return err
		}
	}
	c.ca = issued["ca"]
	return nil
}

// writeKubeconfig writes a self-contained kubeconfig for a new identity.
func (c *ControlPlane) writeKubeconfig(file, user string, groups ...string) (*clientcmdapi.Config, error) {
	pair, err := pki.Issue(client(user, groups...), c.ca)
	if err != nil {
		return nil, err
	}
	config := kubeconfig.Only(c.Name,
		&clientcmdapi.Cluster{Server: "https://" + c.Address, CertificateAuthorityData: c.ca.CertPEM},
		&clientcmdapi.AuthInfo{ClientCertificateData: pair.CertPEM, ClientKeyData: pair.KeyPEM})
	return &config, clientcmd.WriteToFile(config, c.path(file))
}
