package snapshot

import (
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core/symptom"
)

// Workload is a Deployment, StatefulSet, DaemonSet or Job.
type Workload struct {
	Meta `json:"metadata"`
	Kind string `json:"kind"`
	// Replicas is the number of pods wanted.
	Replicas  int32                 `json:"replicas"`
	Selector  *metav1.LabelSelector `json:"selector,omitempty"`
	PodLabels map[string]string     `json:"podLabels,omitempty"`
	Template  PodSpec               `json:"template"`
	Rollout   Rollout               `json:"rollout,omitempty"`
	// MaxUnavailable is how many pods a rollout stops before their successors are ready.
	MaxUnavailable int32 `json:"maxUnavailable,omitempty"`
	// Staged says that some pods do not have its present template.
	Staged bool `json:"staged,omitempty"`
	// Autoscaler names the HorizontalPodAutoscaler that sets its replicas.
	Autoscaler string `json:"autoscaler,omitempty"`
	// Parked is the key of an annotation by which something has put it at zero.
	Parked string `json:"parked,omitempty"`
	// Revisions are its earlier and present templates, newest first.
	Revisions []Revision `json:"revisions,omitempty"`
	// Blocked is the API server's reason for refusing to create its pods.
	Blocked *Event `json:"blocked,omitempty"`
	Owner   *Owner `json:"owner,omitempty"`
	// Rights is nil when they could not be reviewed.
	Rights *Rights `json:"rights,omitempty"`

	// Grants are the roles that the manifests bind to its service account.
	Grants []Grant `json:"-"`
	// Hosts are the names that a Job of the manifests is to make a certificate for.
	Hosts []string `json:"-"`
	// Volumes are the Secrets that the manifests give it a volume for, mounted or not.
	Volumes []string `json:"-"`
	// Configurations and Services are those that its flags name, in the manifests.
	Configurations []string `json:"-"`
	Services       []string `json:"-"`
}

// Grant is the rules of one bound role.
type Grant struct {
	// Namespace is empty for a ClusterRoleBinding.
	Namespace string
	Rules     []rbacv1.PolicyRule
}

// Rollout is how a workload replaces its pods when their template changes.
type Rollout string

// The ways to roll out. The zero value makes room for new pods.
const (
	// Surging keeps every old pod until a new one is ready.
	Surging Rollout = "surging"
	// Spreading surges too, but a new pod needs a node that has no old one.
	Spreading Rollout = "spreading"
	// Ordered waits for each pod to be ready before it touches the next.
	Ordered Rollout = "ordered"
	// OnDelete replaces a pod when somebody deletes it.
	OnDelete Rollout = "on-delete"
	// Partitioned gives a changed template to only some of the pods.
	Partitioned Rollout = "partitioned"
	// Paused replaces nothing.
	Paused Rollout = "paused"
)

// Revision is one ReplicaSet of a Deployment, or else a ControllerRevision.
type Revision struct {
	Name   string `json:"name"`
	Number int    `json:"number"`
	// Images maps container names to their images.
	Images map[string]string `json:"images"`
}

// Rights is what a workload's service account may do. A program that provides
// its own certificate needs both.
type Rights struct {
	Secrets       bool `json:"secrets,omitempty"`
	Registrations bool `json:"registrations,omitempty"`
}

// Event is a complaint by the kubelet or a controller, or one in the program's log.
type Event struct {
	Symptom symptom.ID `json:"symptom,omitempty"`
	// Hook and Secret are the objects that it names.
	Hook   string `json:"hook,omitempty"`
	Secret string `json:"secret,omitempty"`
	Text   string `json:"text"`
}

// Key is the kind and the name, as in [Pod.Workload].
func (w *Workload) Key() string { return w.Kind + "/" + w.Name }

func (w *Workload) String() string { return w.Kind + " " + w.Name }
