// Package ready holds what every back end waits for in a new cluster.
package ready

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

// ForPods returns nil if a pod in the default namespace would be admitted, and
// find the cluster's CA.
func ForPods(ctx context.Context, client kubernetes.Interface) error {
	core := client.CoreV1()
	if _, err := core.ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{}); err != nil {
		return err
	}
	_, err := core.ConfigMaps(metav1.NamespaceDefault).Get(ctx, snapshot.RootCA, metav1.GetOptions{})
	return err
}
