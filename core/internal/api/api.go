// Package api is the one client through which core reads, probes and writes. It
// needs no discovery, which a dead APIService breaks.
package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/tenterhook/tenterhook/core/internal/pace"
)

const (
	// pageSize keeps a cluster's worth of CRD schemas out of memory at once.
	pageSize = 250
	// readTimeout bounds one request to an API server that has stopped answering.
	readTimeout = time.Minute
	// discoveryTimeout is shorter, because a hook may be what has to answer.
	discoveryTimeout = 5 * time.Second

	metadataOnly = "application/json;as=PartialObjectMetadata%s;g=meta.k8s.io;v=v1"
)

var codecs = func() serializer.CodecFactory {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, apiregistrationv1.AddToScheme, metav1.AddMetaToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	return serializer.NewCodecFactory(scheme)
}()

// Client talks to one API server.
type Client struct {
	// Interface reads and writes whole objects of any kind.
	dynamic.Interface
	// Config is for the connections that are not plain requests.
	Config *rest.Config

	rest      *rest.RESTClient
	transport http.RoundTripper
	versions  pace.Memo[string, []string]
	resources pace.Memo[schema.GroupVersion, []metav1.APIResource]
}

// New returns a Client for the cluster of config.
func New(config *rest.Config) (*Client, error) {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	config = rest.CopyConfig(config)
	// Callers pace themselves; a token bucket would only add waiting.
	config.QPS, config.RateLimiter = -1, nil
	config.WarningHandler, config.WarningHandlerWithContext = nil, rest.NoWarnings{}
	config.ContentConfig = rest.ContentConfig{
		ContentType:          runtime.ContentTypeJSON,
		AcceptContentTypes:   runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON,
		NegotiatedSerializer: codecs.WithoutConversion(),
	}
	c := &Client{Config: config, transport: cmp.Or(client.Transport, http.DefaultTransport)}
	if c.rest, err = rest.UnversionedRESTClientForConfigAndClient(config, client); err == nil {
		c.Interface, err = dynamic.NewForConfigAndClient(config, client)
	}
	if err != nil {
		return nil, fmt.Errorf("make a client for %s: %w", config.Host, err)
	}
	return c, nil
}

// Query selects objects.
type Query struct {
	Resource  schema.GroupVersionResource
	Namespace string
	// Labels and Fields are selectors.
	Labels, Fields string
	// Custom asks for unstructured objects, and Metadata for their metadata alone.
	Custom, Metadata bool
	// Limit, when set, asks for that many objects and no further page.
	Limit int
	// Once gives up at the first error, even one that asks for a retry.
	Once bool
}

// Core selects a resource of the core API group.
func Core(resource, namespace string) Query {
	return Query{Resource: schema.GroupVersionResource{Version: "v1", Resource: resource}, Namespace: namespace}
}

// Request starts a request for the objects of a query, for one of them, or for
// a subresource.
func (c *Client) Request(method string, q Query, elem ...string) *rest.Request {
	prefix := path.Join("/apis", q.Resource.Group, q.Resource.Version)
	if q.Resource.Group == "" {
		prefix = path.Join("/api", q.Resource.Version)
	}
	if q.Namespace != "" {
		prefix = path.Join(prefix, "namespaces", q.Namespace)
	}
	request := c.rest.Verb(method).AbsPath(append([]string{prefix, q.Resource.Resource}, elem...)...)
	if q.Once {
		request.MaxRetries(0)
	}
	return request
}

func (c *Client) read(ctx context.Context, request *rest.Request, q Query, suffix string) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	switch {
	case q.Metadata:
		request.SetHeader("Accept", fmt.Sprintf(metadataOnly, suffix))
	case q.Custom:
		result := request.SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
		if err := result.Error(); err != nil {
			return nil, err
		}
		body, _ := result.Raw()
		return runtime.Decode(unstructured.UnstructuredJSONScheme, body)
	}
	return request.Do(ctx).Get()
}

// nameable reports whether an object could have a name. A hook's Service and its
// annotations may hold any text, which in a path would lead to other objects.
func nameable(name string) bool { return len(rest.IsValidPathSegmentName(name)) == 0 }

// Get reads one object.
func (c *Client) Get(ctx context.Context, q Query, name string) (metav1.Object, error) {
	if name == "" || !nameable(name) || !nameable(q.Namespace) {
		return nil, apierrors.NewNotFound(q.Resource.GroupResource(), name)
	}
	object, err := c.read(ctx, c.Request(http.MethodGet, q, name), q, "")
	if err != nil {
		return nil, err
	}
	return meta.Accessor(object)
}

// List calls each for every object, a page at a time.
func (c *Client) List(ctx context.Context, q Query, each func(metav1.Object)) error {
	if !nameable(q.Namespace) {
		return nil
	}
	options := metav1.ListOptions{LabelSelector: q.Labels, FieldSelector: q.Fields, Limit: int64(q.Limit)}
	// A limit with a selector would make the API server scan etcd, not its cache.
	if q.Limit == 0 && q.Labels == "" && q.Fields == "" {
		options.Limit = pageSize
	}
	for {
		request := c.Request(http.MethodGet, q).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
		list, err := c.read(ctx, request, q, "List")
		if err != nil {
			return err
		}
		err = meta.EachListItem(list, func(item runtime.Object) error {
			object, err := meta.Accessor(item)
			if err == nil {
				each(object)
			}
			return err
		})
		page, ok := list.(metav1.ListInterface)
		if err != nil || !ok || page.GetContinue() == "" || q.Limit > 0 {
			return err
		}
		options.Continue = page.GetContinue()
	}
}

// Resources lists what one version of one API group serves.
func (c *Client) Resources(ctx context.Context, gv schema.GroupVersion) ([]metav1.APIResource, error) {
	return c.resources.Get(gv, func() ([]metav1.APIResource, error) {
		ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
		defer cancel()
		var list metav1.APIResourceList
		err := c.Request(http.MethodGet, Query{Resource: gv.WithResource(""), Once: true}).Do(ctx).Into(&list)
		return list.APIResources, err
	})
}

// Versions returns the versions of an API group that a webhook's rule means.
func (c *Client) Versions(ctx context.Context, group string, rule []string) []string {
	if !slices.Contains(rule, "*") {
		return rule
	}
	if group == "" {
		return []string{"v1"}
	}
	versions, _ := c.versions.Get(group, func() ([]string, error) {
		var found metav1.APIGroup
		if err := c.rest.Get().AbsPath("/apis", group).Timeout(discoveryTimeout).Do(ctx).Into(&found); err != nil {
			return nil, err
		}
		return []string{found.PreferredVersion.Version}, nil
	})
	return versions
}

// Touch sends a GET that a backend answers, and reads no more of the answer than
// it takes to recognise an error in the API server's format.
func (c *Client) Touch(ctx context.Context, request *rest.Request) (status int, err error) {
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, request.URL().String(), nil)
	if err != nil {
		return 0, err
	}
	get.Header.Set("Accept", runtime.ContentTypeJSON)
	// A redirect is the backend's idea, and would take our credentials with it.
	response, err := c.transport.RoundTrip(get)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusBadRequest {
		return response.StatusCode, nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10))
	failure := &apierrors.StatusError{}
	if json.Unmarshal(body, &failure.ErrStatus) == nil && failure.ErrStatus.Kind == "Status" {
		return response.StatusCode, failure
	}
	if response.StatusCode == http.StatusServiceUnavailable || response.StatusCode == http.StatusTooManyRequests {
		return response.StatusCode, apierrors.NewGenericServerResponse(response.StatusCode, http.MethodGet, schema.GroupResource{}, "", "", 0, false)
	}
	return response.StatusCode, nil
}

// Version returns the API server's version, or "" if it will not say.
func (c *Client) Version(ctx context.Context) string {
	var info version.Info
	if body, err := c.rest.Get().AbsPath("/version").Timeout(readTimeout).DoRaw(ctx); err == nil {
		_ = json.Unmarshal(body, &info) // The version is only ever shown.
	}
	return info.GitVersion
}
