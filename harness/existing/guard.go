package existing

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// replyTimeout outlasts the API server's own limit on a write, 34 seconds.
const replyTimeout = 40 * time.Second

var (
	namespaces = schema.GroupResource{Resource: "namespaces"}
	crds       = schema.GroupResource{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"}
)

// guard sits in the transport of every client, the scenarios' and core's alike. It
// records what they create, and refuses to change anything else.
type guard struct {
	dir string
	// prefix is the path of a server that lies behind a proxy.
	prefix string

	mu       sync.Mutex
	ledger   ledger
	closed   bool
	creating sync.WaitGroup
}

func newGuard(config *rest.Config, dir string) (*guard, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	return &guard{dir: dir, prefix: strings.TrimSuffix(server.Path, "/")}, nil
}

// shut refuses further creates, and waits for those under way.
func (g *guard) shut() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.creating.Wait()
}

func (g *guard) wrap(next http.RoundTripper) http.RoundTripper { return guarded{g, next} }

type guarded struct {
	*guard
	next http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the TLS settings and connections below.
func (g guarded) WrappedRoundTripper() http.RoundTripper { return g.next }

func (g guarded) RoundTrip(req *http.Request) (*http.Response, error) {
	target, subresource := parsePath(strings.TrimPrefix(req.URL.Path, g.prefix))
	switch {
	case changesNothing(req, target, subresource), g.owns(target):
		return g.next.RoundTrip(req)
	case req.Method == http.MethodPost && target.Name == "":
		return g.create(req, target)
	}
	closeBody(req)
	return nil, fmt.Errorf("refusing to change %s, which this run did not create", target)
}

func changesNothing(req *http.Request, target ref, subresource string) bool {
	switch {
	case req.Method == http.MethodGet, req.Method == http.MethodHead:
		return true
	case subresource != "":
		return subresource == "portforward"
	case strings.HasSuffix(target.Resource.Resource, "reviews"):
		return target.Resource.Group == "authentication.k8s.io" || target.Resource.Group == "authorization.k8s.io"
	}
	// A delete's options are in its body, and then the query is not read.
	return req.Method != http.MethodDelete && req.URL.Query().Get("dryRun") == metav1.DryRunAll
}

// parsePath reads /api/VERSION/... and /apis/GROUP/VERSION/..., followed by
// [namespaces/NAMESPACE/]RESOURCE[/NAME[/SUBRESOURCE]].
func parsePath(path string) (target ref, subresource string) {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	next := func() (part string) {
		if len(parts) > 0 {
			part, parts = parts[0], parts[1:]
		}
		return part
	}
	if next() == "apis" {
		target.Resource.Group = next()
	}
	target.Resource.Version = next()
	if len(parts) > 2 && parts[0] == namespaces.Resource && parts[2] != "status" && parts[2] != "finalize" {
		target.Namespace, parts = parts[1], parts[2:]
	}
	target.Resource.Resource, target.Name = next(), next()
	return target, next()
}

func (g *guard) owns(target ref) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	resource := target.Resource.GroupResource()
	return slices.ContainsFunc(g.ledger.Created, func(made ref) bool {
		madeResource := made.Resource.GroupResource()
		return madeResource == namespaces && made.Name == target.Namespace ||
			madeResource == crds && made.Name == resource.String() ||
			madeResource == resource && made.Namespace == target.Namespace && made.Name == target.Name
	})
}

// create sees a request through even if its sender gives up, since the server may
// not.
func (g guarded) create(req *http.Request, collection ref) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(req.Context()), replyTimeout)
	defer cancel()
	req = req.Clone(ctx)
	req.Header.Set("Accept", runtime.ContentTypeJSON)
	if err := label(req, filepath.Base(g.dir)); err != nil {
		return nil, fmt.Errorf("label the new object in %s: %w", collection, err)
	}
	if err := g.begin(collection); err != nil {
		return nil, err
	}
	defer g.creating.Done()

	resp, err := g.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(resp.Body)
	if err := errors.Join(err, resp.Body.Close()); err != nil {
		return nil, err
	}
	var object metav1.PartialObjectMetadata
	switch {
	case resp.StatusCode == http.StatusCreated && json.Unmarshal(body, &object) == nil && object.UID != "":
		err = g.settle(collection, ref{collection.Resource, object.Namespace, object.Name, object.UID})
	case resp.StatusCode/100 == 4: // a timeout or a proxy's error settles nothing
		body, err = explainConflict(body), g.settle(collection)
	}
	if err != nil {
		return nil, err
	}
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return resp, nil
}

// label rewrites the object in a request's body, which must be JSON.
func label(req *http.Request, run string) error {
	body, err := io.ReadAll(cmp.Or(req.Body, io.ReadCloser(http.NoBody)))
	closeBody(req)
	if err != nil {
		return err
	}
	body, err = jsonpatch.MergePatch(body, fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, runLabel, run))
	if err != nil {
		return err
	}
	req.Body, req.GetBody, req.ContentLength = io.NopCloser(bytes.NewReader(body)), nil, int64(len(body))
	return nil
}

func (g *guard) begin(collection ref) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return errors.New("refusing to create anything once clean-up has begun")
	}
	g.ledger.Unanswered = append(g.ledger.Unanswered, collection)
	if err := g.ledger.save(g.dir); err != nil {
		return err
	}
	g.creating.Add(1)
	return nil
}

func (g *guard) settle(collection ref, created ...ref) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.ledger.Unanswered, collection)
	g.ledger.Unanswered = slices.Delete(g.ledger.Unanswered, i, i+1)
	g.ledger.Created = append(g.ledger.Created, created...)
	return g.ledger.save(g.dir)
}

// explainConflict adds to the server's "already exists" why that is the end of it.
func explainConflict(body []byte) []byte {
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Reason != metav1.StatusReasonAlreadyExists {
		return body
	}
	status.Message += ", and tenterhook does not reuse what it did not create; leave this scenario out, or use another cluster"
	if explained, err := json.Marshal(status); err == nil {
		return explained
	}
	return body
}

// closeBody is what a RoundTripper owes a request that it does not send.
func closeBody(req *http.Request) {
	if req.Body != nil {
		req.Body.Close()
	}
}
