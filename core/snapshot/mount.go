package snapshot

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
