package collect

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// requiredBy lists the Secrets and ConfigMaps without which the kubelet starts no such
// pod, each as "KIND NAME".
func requiredBy(spec *corev1.PodSpec) []string {
	var required []string
	require := func(kind, name string, optional *bool) {
		if !ptr.Deref(optional, false) {
			required = append(required, kind+" "+name)
		}
	}
	for _, container := range slices.Concat(spec.Containers, spec.InitContainers) {
		for _, variable := range container.Env {
			switch from := variable.ValueFrom; {
			case from == nil:
			case from.SecretKeyRef != nil:
				require("Secret", from.SecretKeyRef.Name, from.SecretKeyRef.Optional)
			case from.ConfigMapKeyRef != nil:
				require("ConfigMap", from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional)
			}
		}
		for _, from := range container.EnvFrom {
			switch {
			case from.SecretRef != nil:
				require("Secret", from.SecretRef.Name, from.SecretRef.Optional)
			case from.ConfigMapRef != nil:
				require("ConfigMap", from.ConfigMapRef.Name, from.ConfigMapRef.Optional)
			}
		}
		var mounted snapshot.PodSpec
		addMounts(&mounted, spec.Volumes, &container, nil)
		for _, mount := range mounted.Mounts {
			require("Secret", mount.Secret, &mount.Optional)
		}
		for _, volume := range spec.Volumes {
			if !slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name }) {
				continue
			}
			if volume.ConfigMap != nil {
				require("ConfigMap", volume.ConfigMap.Name, volume.ConfigMap.Optional)
			}
			for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
				if source.ConfigMap != nil {
					require("ConfigMap", source.ConfigMap.Name, source.ConfigMap.Optional)
				}
			}
		}
	}
	return lists.Set(required)
}

// readRequired notes what a workload's next pod would wait for. It reads no content, and
// leaves out the Secrets that may be for a certificate, which a repair may make. No
// cause depends on it, so it asks for no permission when it fails.
func (r *Reader) readRequired(ctx context.Context, w *snapshot.Workload) {
	for _, required := range w.Requires {
		kind, name, _ := strings.Cut(required, " ")
		if mount := podspec.MountOf(&w.Template, name); kind == "Secret" && mount != nil && mount.Purpose > snapshot.Unrelated {
			continue
		}
		query := api.Core(strings.ToLower(kind)+"s", w.Namespace)
		query.Metadata = true
		if _, err := r.api.Get(ctx, query, name); apierrors.IsNotFound(err) {
			w.Lacks = append(w.Lacks, required)
		}
	}
}
