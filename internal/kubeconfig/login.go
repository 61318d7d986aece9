package kubeconfig

import (
	"context"
	"net/http"

	"k8s.io/client-go/rest"
)

// nowhere answers every request itself.
type nowhere struct{}

func (nowhere) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

// LogIn has a credential plugin or an auth provider do its work, which may
// be a person's login, before any request's time runs. client-go keeps the result for
// every later client. The request that it takes to ask for it is sent nowhere.
func LogIn(ctx context.Context, config *rest.Config) error {
	transport, err := rest.HTTPWrappersForConfig(config, nowhere{})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
	if err != nil {
		return err
	}
	// A plugin is run with no regard to the context.
	done := make(chan error, 1)
	go func() {
		response, err := transport.RoundTrip(request)
		if err == nil {
			err = response.Body.Close()
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
