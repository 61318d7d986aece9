package snapshot

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Mount is a Secret that a pod mounts.
type Mount struct {
	Secret string `json:"secret"`
	Volume string `json:"volume"`
	// Source is the Secret's place among the sources of a projected volume.
	Source   *int `json:"source,omitempty"`
	Optional bool `json:"optional,omitempty"`
	// Dir is where its files appear.
	Dir string `json:"dir"`
	// Keys lists the keys that the mount asks for, when it does not take all.
	Keys []string `json:"keys,omitempty"`
	// Purpose is how strongly the spec suggests a serving certificate.
	Purpose Purpose `json:"purpose,omitempty"`
	// CertKey and KeyKey are the Secret's keys for the certificate and its
	// private key, where flags or file names tell.
	CertKey string `json:"certKey,omitempty"`
	KeyKey  string `json:"keyKey,omitempty"`
}

// Purpose ranks the signs that a mount holds a serving certificate.
type Purpose int

// The signs, weakest first.
const (
	// Unrelated mounts show no sign of TLS.
	Unrelated Purpose = iota
	// ForOthers mounts are named like a client's, a CA's or a metrics certificate.
	ForOthers
	// ForTLS mounts are named like certificates of any use.
	ForTLS
	// ForServing mounts are named, or given to the program, as its own certificate.
	ForServing
	// ForWebhook mounts are named as the webhook's.
	ForWebhook
)

var (
	tlsWords     = regexp.MustCompile(`(?i)cert|crt|tls|ssl|pki|\.pem|key-?pair|serving|https`)
	servingWords = regexp.MustCompile(`(?i)serv(er|ing)`)
	webhookWords = regexp.MustCompile(`(?i)webhook|admission|conver(t|sion)`)
	// otherUses are the certificates that a program has beside its own.
	otherUses  = regexp.MustCompile(`(?i)client|metrics|etcd|trust|(^|[^a-z])(root-?)?ca([^a-z]|cert|$)`)
	keyWords   = regexp.MustCompile(`(?i)key`)
	chainWords = regexp.MustCompile(`(?i)intermediate|issu(er|ing)|chain|(^|[^a-z])ca([^a-z]|$)`)
	fileName   = regexp.MustCompile(`^[\w.-]+$`)
	fileFlag   = regexp.MustCompile(`(?i)(cert|crt|key).?(file|name|filename)$`)
	fileValue  = regexp.MustCompile(`\.(crt|cert|key|pem)$`)
)

func (s *PodSpec) addMounts(volumes []corev1.Volume, mounts []corev1.VolumeMount, settings []setting) {
	for _, volume := range volumes {
		places := Filter(mounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name })
		add := func(mount Mount, items []corev1.KeyToPath) {
			if len(places) > 0 && s.Mount(mount.Secret) == nil {
				mount.Volume = volume.Name
				s.Mounts = append(s.Mounts, describeMount(mount, items, places, settings))
			}
		}
		if secret := volume.Secret; secret != nil {
			add(Mount{Secret: secret.SecretName, Optional: ptr.Deref(secret.Optional, false)}, secret.Items)
		}
		if volume.Projected != nil {
			for i, source := range volume.Projected.Sources {
				if secret := source.Secret; secret != nil {
					add(Mount{Secret: secret.Name, Source: &i, Optional: ptr.Deref(secret.Optional, false)}, secret.Items)
				}
			}
		}
	}
}

func describeMount(mount Mount, items []corev1.KeyToPath, places []corev1.VolumeMount, settings []setting) Mount {
	mount.Dir = path.Clean(places[0].MountPath)
	files := filesOf(items, places)
	for _, f := range files {
		mount.Keys = append(mount.Keys, f.key)
		mount.Dir = path.Dir(f.path)
	}
	slices.Sort(mount.Keys)
	mount.Keys = slices.Compact(mount.Keys)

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
	for _, setting := range settings {
		if otherUses.MatchString(setting.Name) || !tlsWords.MatchString(setting.Name) && !keyWords.MatchString(setting.Name) {
			continue
		}
		value := path.Clean(setting.value)
		inside := path.Dir(value) == mount.Dir
		given = given || tlsWords.MatchString(setting.Name) && (inside || value == mount.Dir || strings.HasPrefix(mount.Dir, value+"/"))
		bare := fileName.MatchString(value) && (fileValue.MatchString(value) || fileFlag.MatchString(setting.Name))
		if inside || bare {
			mount.assign(setting.Name, keyOf(value))
		}
	}
	for _, f := range files {
		if name := path.Base(f.path); !otherUses.MatchString(name) && (tlsWords.MatchString(name) || keyWords.MatchString(name)) {
			mount.assign(name, f.key)
		}
	}

	use := strings.Join(append([]string{mount.Volume, mount.Dir}, mount.Keys...), " ")
	switch {
	case given:
		mount.Purpose = ForServing
	case !tlsWords.MatchString(use + " " + mount.Secret):
		return mount
	case otherUses.MatchString(mount.Volume + " " + mount.Dir):
		mount.Purpose = ForOthers
		return mount
	case servingWords.MatchString(use + " " + mount.Secret):
		mount.Purpose = ForServing
	default:
		mount.Purpose = ForTLS
	}
	if webhookWords.MatchString(use) || given && webhookWords.MatchString(mount.Secret) {
		mount.Purpose = ForWebhook
	}
	return mount
}

// assign takes key as the certificate's or the private key's, by what the flag
// or file is called. The first to be assigned stands.
func (m *Mount) assign(called, key string) {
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
func filesOf(items []corev1.KeyToPath, places []corev1.VolumeMount) []file {
	var files []file
	for _, place := range places {
		if len(items) == 0 && place.SubPath != "" {
			files = append(files, file{place.SubPath, path.Clean(place.MountPath)})
		}
		for _, item := range items {
			if place.SubPath == "" || item.Path == place.SubPath || strings.HasPrefix(item.Path, place.SubPath+"/") {
				files = append(files, file{item.Key, path.Join(place.MountPath, strings.TrimPrefix(item.Path, place.SubPath))})
			}
		}
	}
	return files
}
