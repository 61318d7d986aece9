package collect

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

func TestEndpointsAreCountedByPort(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSliceList", "items": [
			{"ports": [{"name": "web"}], "endpoints": [{"conditions": {"ready": true}}]},
			{"ports": [{"name": "hook"}], "endpoints": [{"conditions": {"ready": false}}]}]}`)
	}))
	defer server.Close()
	client, err := api.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	service := &snapshot.Service{Meta: snapshot.Meta{Namespace: "shop", Name: "gate"}, Ports: []corev1.ServicePort{
		{Name: "web", Port: 80, Protocol: corev1.ProtocolTCP}, {Name: "hook", Port: 443, Protocol: corev1.ProtocolTCP},
	}}
	NewReader(client).readBehind(t.Context(), service)
	if !slices.Equal(service.EmptyPorts, []int32{443}) {
		t.Errorf("the ports %v are empty, want only 443", service.EmptyPorts)
	}
}
