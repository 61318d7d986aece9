package api_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/internal/api"
)

func TestWhatCannotBeANameIsAbsent(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("asked for %s", r.URL) }))
	defer server.Close()
	client, err := api.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	for _, ref := range [][2]string{{"shop", "shop/gate"}, {"shop", "../pods/gate"}, {"shop", "."}, {"shop", ""}, {"shop/", "gate"}} {
		if _, err := client.Get(t.Context(), api.Core("services", ref[0]), ref[1]); !apierrors.IsNotFound(err) {
			t.Errorf("%q: got %v, want not found", ref, err)
		}
	}
	if err := client.List(t.Context(), api.Core("services", ".."), func(metav1.Object) {}); err != nil {
		t.Error(err)
	}
}
