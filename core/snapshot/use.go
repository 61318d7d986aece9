package snapshot

// Use is one object's dependence on a Secret, or on a port of a Service.
type Use struct {
	// By is the object, as in "Ingress shop".
	By     string `json:"by"`
	Secret string `json:"secret,omitempty"`
	// Keys lists the keys that it takes, when it does not take all.
	Keys    []string `json:"keys,omitempty"`
	Service string   `json:"service,omitempty"`
	// Port is the number or the name of the Service's port, and empty for every port.
	Port string `json:"port,omitempty"`

	// Namespace is that of the Secret or the Service.
	Namespace string `json:"-"`
}
