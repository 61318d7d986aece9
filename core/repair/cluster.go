package repair

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/plan"
)

// fieldManager is the name under which the API server records our writes.
const fieldManager = "tenterhook"

// requestTimeout is above the 34 s after which the API server itself gives up
// on its webhooks, so that its answer, which names the hook, arrives first.
const requestTimeout = 40 * time.Second

// retries spans about five seconds.
var retries = wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.6, Jitter: 0.2, Steps: 12}

// cluster reads and writes the objects that plans name.
type cluster struct{ client *api.Client }

func connect(config *rest.Config) (cluster, error) {
	config = rest.CopyConfig(config)
	config.Timeout = cmp.Or(config.Timeout, requestTimeout)
	client, err := api.New(config)
	return cluster{client}, err
}

func (c cluster) at(object plan.Object) dynamic.ResourceInterface {
	return c.client.Resource(object.Resource()).Namespace(object.Namespace)
}

// identity tells this cluster from every other, whatever its address.
func (c cluster) identity(ctx context.Context) (identity, error) {
	namespace, err := c.get(ctx, plan.Object{APIVersion: "v1", Kind: "Namespace", Name: metav1.NamespaceSystem})
	if err == nil && namespace.meta().GetUID() == "" {
		err = errors.New("it has no kube-system namespace")
	}
	if err != nil {
		return identity{}, fmt.Errorf("identify the cluster for the undo record: %w", err)
	}
	return identity{UID: namespace.meta().GetUID(), Server: c.client.Config.Host}, nil
}

// get returns nil for an object that does not exist.
func (c cluster) get(ctx context.Context, object plan.Object) (manifest, error) {
	var live *unstructured.Unstructured
	err := retry(ctx, func() (err error) {
		live, err = c.at(object).Get(ctx, object.Name, metav1.GetOptions{})
		return err
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read %s: %w", object, err)
	}
	return live.Object, nil
}

// send makes the one request that turns live into desired, provided that the
// object has not changed since live was read, and returns what was stored.
func (c cluster) send(ctx context.Context, object plan.Object, live, desired manifest, dryRun ...string) (manifest, error) {
	var stored *unstructured.Unstructured
	var err error
	switch {
	case live == nil:
		stored, err = c.at(object).Create(ctx, desired.meta(), metav1.CreateOptions{DryRun: dryRun, FieldManager: fieldManager})
	case desired == nil:
		read := &metav1.Preconditions{UID: new(live.meta().GetUID()), ResourceVersion: new(live.meta().GetResourceVersion())}
		return nil, c.at(object).Delete(ctx, object.Name, metav1.DeleteOptions{DryRun: dryRun, Preconditions: read})
	default:
		var patch []byte
		if patch, err = mergePatch(live, desired); err == nil {
			stored, err = c.at(object).Patch(ctx, object.Name, types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun, FieldManager: fieldManager})
		}
	}
	if err != nil {
		return nil, err
	}
	return stored.Object, nil
}

func mergePatch(live, desired manifest) ([]byte, error) {
	// Left out of the original, the resourceVersion becomes part of the patch,
	// where the API server takes it as a precondition.
	live = live.clone()
	live.meta().SetResourceVersion("")
	from, err := json.Marshal(live)
	if err != nil {
		return nil, err
	}
	to, err := json.Marshal(desired)
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(from, to)
}

// retry repeats a request for as long as its failure may pass.
func retry(ctx context.Context, request func() error) error {
	for backoff := retries; ; {
		err := request()
		if err == nil || !transient(err) || backoff.Steps == 0 || pause(ctx, backoff.Step()) != nil {
			return err
		}
	}
}

func transient(err error) bool { return unanswered(err) || apierrors.IsTooManyRequests(err) }

// unanswered reports whether a request failed in a way that leaves open whether
// it took effect.
func unanswered(err error) bool {
	var status apierrors.APIStatus
	return !errors.As(err, &status) || status.Status().Code >= http.StatusInternalServerError
}

func pause(ctx context.Context, delay time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(delay):
		return nil
	}
}
