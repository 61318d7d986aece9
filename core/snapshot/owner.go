package snapshot

// Owner is the object, most often a custom resource, whose controller keeps another.
type Owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	// ImageFields maps each image of a workload to the owner's fields that name it.
	ImageFields map[string][]string `json:"imageFields,omitempty"`
}

func (o *Owner) String() string { return o.Kind + " " + o.Name }

// Managers are the field managers of a registration or a Secret.
type Managers struct {
	// Creator made the object.
	Creator string `json:"creator,omitempty"`
	// Applier sets its caBundle or its data by server-side apply. Its next apply
	// fails once another controller has written those.
	Applier string `json:"applier,omitempty"`
}
