package collect

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

var (
	tlsWords     = regexp.MustCompile(`(?i)cert|crt|tls|ssl|pki|\.pem|key-?pair|serving|https`)
	servingWords = regexp.MustCompile(`(?i)serv(er|ing)`)
	// otherUses are the certificates that a program has beside its own.
	otherUses  = regexp.MustCompile(`(?i)client|metrics|etcd|trust|(^|[^a-z])(root-?)?ca([^a-z]|cert|$)`)
	keyWords   = regexp.MustCompile(`(?i)key`)
	chainWords = regexp.MustCompile(`(?i)intermediate|issu(er|ing)|chain|(^|[^a-z])ca([^a-z]|$)`)
	fileName   = regexp.MustCompile(`^[\w.-]+$`)
	fileFlag   = regexp.MustCompile(`(?i)(cert|crt|key).?(file|name|filename)$`)
	// ownPair matches the settings for a program's own certificate or key, as opposed
	// to, say, SIGNING_KEY_NAME.
	ownPair   = regexp.MustCompile(`(?i)(^-*|(webhook|admission|tls|ssl|https|serv(er|ing))[-_.]?)(private[-_.]?)?(cert(ificate)?|crt|key)[-_.]?(file|name|filename|path)?$`)
	fileValue = regexp.MustCompile(`\.(crt|cert|key|pem)$`)
	reference = regexp.MustCompile(`\$\([^)]+\)`)
)

func addMounts(s *snapshot.PodSpec, volumes []corev1.Volume, container *corev1.Container, settings []setting) {
	settings = expanded(settings, container.Env)
	for _, volume := range volumes {
		add := func(mount snapshot.Mount, items []corev1.KeyToPath) {
			mount.Volume = volume.Name
			for _, place := range lists.Filter(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name }) {
				one := describeMount(mount, items, place, settings)
				if len(items) > 0 && len(one.Keys) == 0 {
					continue // Its subPath leads to another source's file.
				}
				if known := podspec.MountOf(s, mount.Secret); known != nil {
					*known = merged(*known, one)
				} else {
					s.Mounts = append(s.Mounts, one)
				}
			}
		}
		if secret := volume.Secret; secret != nil {
			add(snapshot.Mount{Secret: secret.SecretName, Optional: ptr.Deref(secret.Optional, false)}, secret.Items)
		}
		if volume.Projected != nil {
			for i, source := range volume.Projected.Sources {
				if secret := source.Secret; secret != nil {
					add(snapshot.Mount{Secret: secret.Name, Source: &i, Optional: ptr.Deref(secret.Optional, false)}, secret.Items)
				}
			}
		}
	}
}

// expanded fills in each $(NAME) whose value is in the spec.
func expanded(settings []setting, env []corev1.EnvVar) []setting {
	values := map[string]string{}
	for _, variable := range env {
		values["$("+variable.Name+")"] = variable.Value
	}
	settings = slices.Clone(settings)
	for i := range settings {
		settings[i].value = reference.ReplaceAllStringFunc(settings[i].value, func(ref string) string { return cmp.Or(values[ref], ref) })
	}
	return settings
}

// merged joins two places of one Secret. The likelier to hold the serving
// certificate speaks for both.
func merged(m, other snapshot.Mount) snapshot.Mount {
	if other.Purpose > m.Purpose || other.Purpose == m.Purpose && len(m.Keys) > 0 && m.CertKey == "" {
		m, other = other, m
	}
	if !otherUses.MatchString(other.Volume + " " + other.Dir) {
		m.CertKey, m.KeyKey = cmp.Or(m.CertKey, other.CertKey), cmp.Or(m.KeyKey, other.KeyKey)
	}
	if len(m.Keys) > 0 {
		m.Keys = lists.Set(slices.Concat(m.Keys, other.Keys))
	}
	m.Optional = m.Optional && other.Optional
	return m
}

func describeMount(mount snapshot.Mount, items []corev1.KeyToPath, place corev1.VolumeMount, settings []setting) snapshot.Mount {
	mount.Dir = path.Clean(place.MountPath)
	files := filesOf(items, place)
	for i, f := range files {
		mount.Keys = append(mount.Keys, f.key)
		// A CA may have a folder of its own.
		if i == 0 || !otherUses.MatchString(strings.TrimPrefix(f.path, place.MountPath)) {
			mount.Dir = path.Dir(f.path)
		}
	}
	mount.Keys = lists.Set(mount.Keys)

	// Without a list of files, each key is a file of its own name.
	keyOf := func(name string) string {
		if len(files) == 0 {
			return path.Base(name)
		}
		if i := slices.IndexFunc(files, func(f file) bool { return path.Base(f.path) == path.Base(name) }); i >= 0 {
			return files[i].key
		}
		return ""
	}
	given := false
	var hints []setting
	for _, setting := range settings {
		if otherUses.MatchString(setting.Name) || !tlsWords.MatchString(setting.Name) && !keyWords.MatchString(setting.Name) {
			continue
		}
		value := path.Clean(setting.value)
		inside := path.Dir(value) == mount.Dir
		given = given || tlsWords.MatchString(setting.Name) && (inside || value == mount.Dir || strings.HasPrefix(mount.Dir, value+"/"))
		bare := fileName.MatchString(value) && (fileValue.MatchString(value) || fileFlag.MatchString(setting.Name))
		switch inside = inside && !reference.MatchString(value); {
		case ownPair.MatchString(setting.Name) && (inside || bare):
			assign(&mount, setting.Name, keyOf(value))
		case inside:
			hints = append(hints, setting)
		}
	}
	for _, f := range lists.Filter(files, func(f file) bool { return slices.Contains(keyPair, path.Base(f.path)) }) {
		assign(&mount, path.Base(f.path), f.key)
	}
	for _, setting := range hints {
		assign(&mount, setting.Name, keyOf(setting.value))
	}
	for _, f := range files {
		if name := path.Base(f.path); !otherUses.MatchString(name) && (tlsWords.MatchString(name) || keyWords.MatchString(name)) {
			assign(&mount, name, f.key)
		}
	}

	use := strings.Join(append([]string{mount.Volume, mount.Dir}, mount.Keys...), " ")
	switch {
	case given:
		mount.Purpose = snapshot.ForServing
	case !tlsWords.MatchString(use + " " + mount.Secret):
		return mount
	case otherUses.MatchString(mount.Volume + " " + mount.Dir):
		mount.Purpose = snapshot.ForOthers
		return mount
	case servingWords.MatchString(use + " " + mount.Secret):
		mount.Purpose = snapshot.ForServing
	default:
		mount.Purpose = snapshot.ForTLS
	}
	if backend.WebhookName.MatchString(use) || given && backend.WebhookName.MatchString(mount.Secret) {
		mount.Purpose = snapshot.ForWebhook
	}
	return mount
}

// assign takes key as the certificate's or the private key's, by what the flag
// or file is called. The first to be assigned stands.
func assign(m *snapshot.Mount, called, key string) {
	if keyWords.MatchString(called) {
		m.KeyKey = cmp.Or(m.KeyKey, key)
	} else {
		m.CertKey = cmp.Or(m.CertKey, key)
	}
}

// file is a key of a Secret and where the container finds it.
type file struct{ key, path string }

// filesOf follows items and subPaths. It is empty when every key is mounted
// under its own name.
func filesOf(items []corev1.KeyToPath, place corev1.VolumeMount) []file {
	if len(items) == 0 && place.SubPath != "" {
		return []file{{place.SubPath, path.Clean(place.MountPath)}}
	}
	var files []file
	for _, item := range items {
		if place.SubPath == "" || item.Path == place.SubPath || strings.HasPrefix(item.Path, place.SubPath+"/") {
			files = append(files, file{item.Key, path.Join(place.MountPath, strings.TrimPrefix(item.Path, place.SubPath))})
		}
	}
	return files
}
