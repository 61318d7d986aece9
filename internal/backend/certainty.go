package backend

// Certainty is how sure a fact is.
type Certainty int

// The degrees of certainty.
const (
	// Unknown means that nothing speaks for it.
	Unknown Certainty = iota
	// Likely means that it depends on the cluster, or on what a program does.
	Likely
	// Proven means that it was observed, or that the manifests leave no other outcome.
	Proven
)
