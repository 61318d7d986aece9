package existing

import (
	"fmt"
	"net/http"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/tenterhook/tenterhook/internal/kubeconfig"
)

const kubeconfigFile = "kubeconfig"

// writeKubeconfig saves the one cluster and user of config, and none of the others
// that the user's own kubeconfig holds.
func writeKubeconfig(config *rest.Config, path string) error {
	config = rest.CopyConfig(config)
	if err := rest.LoadTLSFiles(config); err != nil {
		return fmt.Errorf("read the credentials for %s: %w", config.Host, err)
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return err
	}
	cluster := &api.Cluster{
		Server: server.String(), TLSServerName: config.ServerName,
		InsecureSkipTLSVerify: config.Insecure, CertificateAuthorityData: config.CAData,
	}
	if config.Proxy != nil {
		if proxy, err := config.Proxy(&http.Request{URL: server}); err == nil && proxy != nil {
			cluster.ProxyURL = proxy.String()
		}
	}
	user := &api.AuthInfo{
		ClientCertificateData: config.CertData, ClientKeyData: config.KeyData,
		Token: config.BearerToken, Username: config.Username, Password: config.Password,
		AuthProvider: config.AuthProvider, Exec: config.ExecProvider,
		Impersonate: config.Impersonate.UserName, ImpersonateUID: config.Impersonate.UID,
		ImpersonateGroups: config.Impersonate.Groups, ImpersonateUserExtra: config.Impersonate.Extra,
	}
	// A token in a file is rotated, so a copy would expire.
	if config.BearerTokenFile != "" {
		if user.TokenFile, err = filepath.Abs(config.BearerTokenFile); err != nil {
			return err
		}
	}
	return clientcmd.WriteToFile(kubeconfig.Only(backendName, cluster, user), path)
}
