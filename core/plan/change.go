package plan

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Action is what a change does to its object.
type Action string

// The actions.
const (
	Create Action = "create"
	Patch  Action = "patch"
	Delete Action = "delete"
	// Evict removes a pod within its disruption budgets. The next pod of a plan is
	// evicted only once this one's successor is ready.
	Evict Action = "evict"
)

// Change is one write to one object.
type Change struct {
	Action Action `json:"action"`
	Object Object `json:"object"`
	// Edits are the fields to patch, or all the fields of a new object beside
	// its kind and name.
	Edits []Edit `json:"edits,omitempty"`
	// Temporary marks a patch that only clears the way for new pods. It is taken
	// back once they are up, or the repair has ended without them.
	Temporary bool `json:"temporary,omitempty"`
	// Permanent marks a patch that is never taken back, since the pods that a restart
	// brings depend on it, and nothing undoes a restart.
	Permanent bool `json:"permanent,omitempty"`
	// Stops names a ready pod that the change stops before its successor is ready.
	Stops string `json:"-"`
}

// Object names what a change writes. UID and ResourceVersion, when set, are
// preconditions.
type Object struct {
	APIVersion      string    `json:"apiVersion"`
	Kind            string    `json:"kind"`
	Namespace       string    `json:"namespace,omitempty"`
	Name            string    `json:"name"`
	UID             types.UID `json:"uid,omitempty"`
	ResourceVersion string    `json:"resourceVersion,omitempty"`
}

// Resource locates the object without discovery, which a dead APIService breaks.
func (o Object) Resource() schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(o.APIVersion, o.Kind))
	return plural
}

func (o Object) String() string {
	if o.Namespace == "" {
		return strings.TrimSpace(o.Kind + " " + o.Name)
	}
	return o.Kind + " " + o.Namespace + "/" + o.Name
}

// Edit sets one field. Values are as in the object's JSON form, so bytes are
// base64 text. Missing maps and lists on the way to the field are created.
type Edit struct {
	Path Path `json:"path"`
	// From is the precondition: the field must hold this value, or be absent
	// or empty when From is nil.
	From any `json:"from,omitempty"`
	// Unread lifts that precondition, for a field that the diagnosis does not
	// hold: a Secret's value, guarded by the object's ResourceVersion, or an
	// annotation that is only written to wake a controller.
	Unread bool `json:"unread,omitempty"`
	// To is the new value; nil removes the field.
	To any `json:"to,omitempty"`
	// Issued appends that part of the plan's new certificate, as PEM, to the
	// bytes in To, which may be nil.
	Issued Part `json:"issued,omitempty"`
}

// Part is a piece of the certificate that a plan issues.
type Part string

// The parts.
const (
	CA          Part = "ca"
	Certificate Part = "certificate"
	Key         Part = "key"
)

// Path leads to a field.
type Path []Step

// Step is a map key, or the list item at an index, or the list item with a
// given name. Setting a named item that is absent appends it.
type Step struct {
	Key   string `json:"key,omitempty"`
	Name  string `json:"name,omitempty"`
	Index *int   `json:"index,omitempty"`
}

// Field starts a path at the top of an object.
func Field(keys ...string) Path { return Path(nil).Field(keys...) }

// Field continues the path through map keys.
func (p Path) Field(keys ...string) Path {
	for _, key := range keys {
		p = p.then(Step{Key: key})
	}
	return p
}

// Named continues the path to the list item whose name field is name.
func (p Path) Named(name string) Path { return p.then(Step{Name: name}) }

// At continues the path to the list item at an index.
func (p Path) At(index int) Path { return p.then(Step{Index: &index}) }

// then never shares its array with p, so that one path can start several.
func (p Path) then(step Step) Path { return append(slices.Clip(p), step) }

// String writes the path as in webhooks[check.example.com].clientConfig.
func (p Path) String() string {
	var out strings.Builder
	for _, step := range p {
		switch {
		case step.Index != nil:
			out.WriteString("[" + strconv.Itoa(*step.Index) + "]")
		case step.Name != "":
			out.WriteString("[" + step.Name + "]")
		default:
			out.WriteString("." + step.Key)
		}
	}
	return strings.TrimPrefix(out.String(), ".")
}

// Has reports whether the path goes through a map key.
func (p Path) Has(key string) bool { return slices.Contains(p, Step{Key: key}) }

// Last is the key at which the path ends, or "".
func (p Path) Last() string {
	if len(p) == 0 {
		return ""
	}
	return p[len(p)-1].Key
}
