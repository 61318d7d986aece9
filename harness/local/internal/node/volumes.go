package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	secrets    = "secrets"
	configMaps = "configmaps"
)

type (
	// files maps paths, or keys, to contents. It is not changed once it is shared.
	files map[string][]byte
	// volumes are a pod's, by name.
	volumes map[string]files
)

// specError is a failure that only a change to some object can end, and so is
// not worth a retry.
type specError string

func (e specError) Error() string { return string(e) }

func transient(err error) error {
	if errors.As(err, new(specError)) {
		return nil
	}
	return err
}

// mount brings the volumes up to date, and reports whether the pod has them all.
// One that can no longer be read keeps its contents, as on a real node.
func (w *worker) mount(ctx context.Context) (complete bool, err error) {
	renew := false
	for _, t := range w.tokens {
		renew = renew || !time.Now().Before(t.renewAt)
	}
	defer func() {
		for _, t := range w.tokens {
			if time.Now().Before(t.renewAt) {
				w.wakeAt(t.renewAt)
			}
		}
	}()
	if w.mounted.Swap(true) && !renew {
		return true, nil
	}
	fresh := volumes{}
	if old := w.volumes.Load(); old != nil {
		maps.Copy(fresh, *old)
	}
	complete = true
	for _, volume := range w.pod.Spec.Volumes {
		if !w.uses(volume.Name) {
			continue
		}
		contents, failure := w.readVolume(ctx, volume)
		if failure == nil {
			fresh[volume.Name] = contents
			continue
		}
		complete, err = false, errors.Join(err, transient(failure))
		w.mounted.Store(false)
		w.warnThrottled(w.node.kubelet, w.pod, "FailedMount", fmt.Sprintf("MountVolume.SetUp failed for volume %q : %v", volume.Name, failure))
	}
	w.volumes.Store(&fresh)
	return complete, err
}

// uses reports whether a container mounts a volume; the kubelet skips the rest.
func (w *worker) uses(volume string) bool {
	return slices.ContainsFunc(w.containers, func(c *container) bool {
		return slices.ContainsFunc(c.spec.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume })
	})
}

func (w *worker) readVolume(ctx context.Context, v corev1.Volume) (files, error) {
	switch {
	case v.Secret != nil:
		return w.readItems(ctx, source{secrets, v.Secret.SecretName, v.Secret.Optional}, v.Secret.Items)
	case v.ConfigMap != nil:
		return w.readItems(ctx, source{configMaps, v.ConfigMap.Name, v.ConfigMap.Optional}, v.ConfigMap.Items)
	case v.DownwardAPI != nil:
		return w.downward(v.DownwardAPI.Items), nil
	case v.Projected != nil:
		return w.project(ctx, v.Name, v.Projected.Sources)
	case v.EmptyDir != nil, v.HostPath != nil: // The node has no files of its own.
		return files{}, nil
	}
	return nil, specError("the local back end has no volumes of this type; use --backend kind")
}

func (w *worker) project(ctx context.Context, volume string, sources []corev1.VolumeProjection) (files, error) {
	all := files{}
	for _, s := range sources {
		var part files
		var err error
		switch {
		case s.Secret != nil:
			part, err = w.readItems(ctx, source{secrets, s.Secret.Name, s.Secret.Optional}, s.Secret.Items)
		case s.ConfigMap != nil:
			part, err = w.readItems(ctx, source{configMaps, s.ConfigMap.Name, s.ConfigMap.Optional}, s.ConfigMap.Items)
		case s.DownwardAPI != nil:
			part = w.downward(s.DownwardAPI.Items)
		case s.ServiceAccountToken != nil:
			part, err = w.token(ctx, volume, s.ServiceAccountToken)
		case s.ClusterTrustBundle != nil, s.PodCertificate != nil:
			err = specError("the local back end has no projections of this type; use --backend kind")
		}
		if err != nil {
			return nil, err
		}
		maps.Copy(all, part)
	}
	return all, nil
}

// source is a Secret or ConfigMap that a pod refers to.
type source struct {
	resource, name string
	optional       *bool
}

func (s source) isOptional() bool { return ptr.Deref(s.optional, false) }

func (s source) kind() string {
	if s.resource == secrets {
		return "Secret"
	}
	return "ConfigMap"
}

// read returns a source's data, and has the worker woken when it changes.
func (w *worker) read(ctx context.Context, s source) (data files, err error) {
	w.node.subscribe(w, topic{s.resource, w.namespace, s.name})
	if s.resource == secrets {
		var secret *corev1.Secret
		if secret, err = w.node.client.CoreV1().Secrets(w.namespace).Get(ctx, s.name, metav1.GetOptions{}); err == nil {
			return secret.Data, nil
		}
	} else {
		var configMap *corev1.ConfigMap
		if configMap, err = w.node.client.CoreV1().ConfigMaps(w.namespace).Get(ctx, s.name, metav1.GetOptions{}); err == nil {
			data = files{}
			maps.Copy(data, configMap.BinaryData)
			for key, value := range configMap.Data {
				data[key] = []byte(value)
			}
			return data, nil
		}
	}
	switch {
	case !apierrors.IsNotFound(err):
		return nil, err
	case s.isOptional():
		return files{}, nil
	}
	return nil, specError(fmt.Sprintf("%s %q not found", strings.ToLower(s.kind()), s.name))
}

func (w *worker) readItems(ctx context.Context, s source, items []corev1.KeyToPath) (files, error) {
	data, err := w.read(ctx, s)
	if err != nil || len(items) == 0 {
		return data, err
	}
	chosen := files{}
	for _, item := range items {
		switch value, ok := data[item.Key]; {
		case ok:
			chosen[path.Clean(item.Path)] = value
		case s.isOptional():
		case s.resource == secrets:
			return nil, specError("references non-existent secret key: " + item.Key)
		default:
			return nil, specError("configmap references non-existent config key: " + item.Key)
		}
	}
	return chosen, nil
}

func (w *worker) downward(items []corev1.DownwardAPIVolumeFile) files {
	contents := files{}
	for _, item := range items {
		if item.FieldRef != nil {
			contents[path.Clean(item.Path)] = []byte(w.field(item.FieldRef.FieldPath))
		} else if item.ResourceFieldRef != nil {
			contents[path.Clean(item.Path)] = []byte(w.resourceField("", item.ResourceFieldRef))
		}
	}
	return contents
}

type token struct {
	files   files
	renewAt time.Time
}

func (w *worker) token(ctx context.Context, volume string, want *corev1.ServiceAccountTokenProjection) (files, error) {
	key := path.Join(volume, want.Path)
	if held := w.tokens[key]; time.Now().Before(held.renewAt) {
		return held.files, nil
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: want.ExpirationSeconds,
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: w.name, UID: w.uid},
	}}
	if want.Audience != "" {
		request.Spec.Audiences = []string{want.Audience}
	}
	issued, err := w.node.client.CoreV1().ServiceAccounts(w.namespace).CreateToken(ctx, w.pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("failed to fetch token: %w", err)
	}
	w.tokens[key] = token{
		files:   files{path.Clean(want.Path): []byte(issued.Status.Token)},
		renewAt: time.Now().Add(time.Until(issued.Status.ExpirationTimestamp.Time) / 5 * 4),
	}
	return w.tokens[key].files, nil
}
