// Package plan describes a repair as data. Package diagnose fills plans in,
// package report shows them, and package repair is their only applier.
package plan

// Plan is what to do about one finding. It holds no private key and no other
// Secret value.
type Plan struct {
	// Summary says what the changes do, as an imperative phrase.
	Summary string `json:"summary,omitempty"`
	// Changes are applied in order. None is applied while Needs is not empty.
	Changes []Change `json:"changes,omitempty"`
	// Issue is the certificate to make for the edits that ask for a part of it.
	Issue *Issue `json:"issue,omitempty"`
	// Save lists the CRDs whose objects are written to disk before any change.
	Save []string `json:"save,omitempty"`
	// Effects says what the changes interrupt, and what starts to be enforced.
	Effects []string `json:"effects,omitempty"`
	// Watch names the registrations of other hooks that depend on what the changes
	// write. If one that worked stops working, the changes are taken back.
	Watch []string `json:"watch,omitempty"`
	// Needs is the knowledge or consent that a person has yet to give.
	Needs []Need `json:"needs,omitempty"`
	// Next is what a person does instead of the changes, or where there are none.
	Next string `json:"next,omitempty"`
	// Lasting says where the fix belongs when something would undo the changes.
	Lasting string `json:"lasting,omitempty"`

	// Requested says that the changes write a value that a person gave with --set.
	Requested bool `json:"-"`
	// Else is a narrower way, for when the changes would harm a neighbour. The plan of
	// a finding has been chosen already, and has none.
	Else *Plan `json:"-"`
}

// Ready reports whether the plan can be applied as it stands.
func (p Plan) Ready() bool { return len(p.Changes) > 0 && len(p.Needs) == 0 }

// Issue asks for a new CA and a serving certificate under it.
type Issue struct {
	Hosts []string `json:"hosts"`
}

// Need is one flag that the fix command is waiting for.
type Need struct {
	// Flag is "set", "allow" or "warnings".
	Flag string `json:"flag"`
	// Value is the flag's argument. Capitals stand for what only a person
	// knows, as in "image=REF". It is empty for a flag that takes none.
	Value string `json:"value"`
}

// Args is the flag as it is typed.
func (n Need) Args() []string {
	if n.Value == "" {
		return []string{"--" + n.Flag}
	}
	return []string{"--" + n.Flag, n.Value}
}

// The keys of [Answers.Set].
const (
	SetImage   = "image"
	SetService = "service"
	SetPath    = "path"
)

// The values of [Answers.Allow].
const (
	AllowDeleteRegistration = "delete-registration"
	AllowDisableConversion  = "disable-conversion"
	AllowExemptOwnPods      = "exempt-own-pods"
)

// Answers is the knowledge and consent that a person has given.
type Answers struct {
	Set   map[string]string
	Allow []string
	// Warnings asks for the repair of hooks that still work.
	Warnings bool
	// Unusable says, by [Object.String], why no plan can count on an object. A fix adds
	// to it as it learns.
	Unusable map[string]string
}
