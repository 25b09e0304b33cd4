package k8s

import (
	"maps"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"

	"github.com/keelson-project/keelson/resources/internal/define"
)

// PodStatusType is the type of PodStatus.
const PodStatusType = "PodStatuses.k8s.keelson.dev"

// PodStatus is a pod that is bound to this node. Its ID is <namespace>/<name>, and its labels are the pod's.
type PodStatus = typed.Resource[PodStatusSpec, podStatusExtension]

// PodStatusSpec is the content of a PodStatus.
type PodStatusSpec struct {
	UID string `yaml:"uid" protobuf:"1"`
	// Stale is set while pods are not being watched. The other fields then have their last known values.
	Stale bool   `yaml:"stale" protobuf:"2"`
	Phase string `yaml:"phase" protobuf:"3"`
	// Reason and Message are the pod's own, as when the kubelet has rejected or evicted it.
	Reason      string `yaml:"reason,omitempty" protobuf:"4"`
	Message     string `yaml:"message,omitempty" protobuf:"5"`
	Ready       bool   `yaml:"ready" protobuf:"6"`
	Restarts    int    `yaml:"restarts" protobuf:"7"`
	Terminating bool   `yaml:"terminating,omitempty" protobuf:"8"`
	// Owner is its controller, as <kind>/<name>.
	Owner string `yaml:"owner,omitempty" protobuf:"9"`
	// Mirror is set for the mirror pod of a static pod.
	Mirror bool `yaml:"mirror,omitempty" protobuf:"10"`
	// Requests are the totals that the kubelet uses for admission, including init containers, sidecars and overhead.
	Requests map[string]string `yaml:"requests,omitempty" protobuf:"11"`
	// NodeSelectors holds its nodeSelector and required node affinity, as label selectors.
	// If there are any, the Node has to match one.
	NodeSelectors []string `yaml:"nodeSelectors,omitempty" protobuf:"12"`
	// Sysctls names those that it sets.
	Sysctls []string `yaml:"sysctls,omitempty" protobuf:"13"`
	// RestartPolicy is "Always", "OnFailure" or "Never".
	RestartPolicy string `yaml:"restartPolicy,omitempty" protobuf:"14"`
	// Created is its creation time. A restarted kubelet admits the oldest pods first.
	Created time.Time `yaml:"created,omitempty" protobuf:"15"`
	// Priority and QOSClass decide which pods the kubelet preempts for a critical one.
	Priority int32  `yaml:"priority,omitempty" protobuf:"16"`
	QOSClass string `yaml:"qosClass,omitempty" protobuf:"17"`
	// HostPorts are those that it holds, as "80/TCP" or, on one address, "80/TCP@10.0.0.1".
	HostPorts []string `yaml:"hostPorts,omitempty" protobuf:"18"`
	// FeatureGates names those without which the kubelet would reject it.
	FeatureGates []string `yaml:"featureGates,omitempty" protobuf:"19"`
}

// NewPodStatus makes a PodStatus.
func NewPodStatus(id string, spec PodStatusSpec) *PodStatus {
	return define.New[podStatusExtension](id, spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s PodStatusSpec) DeepCopy() PodStatusSpec {
	s.Requests, s.NodeSelectors, s.Sysctls = maps.Clone(s.Requests), slices.Clone(s.NodeSelectors), slices.Clone(s.Sysctls)
	s.HostPorts, s.FeatureGates = slices.Clone(s.HostPorts), slices.Clone(s.FeatureGates)

	return s
}

type podStatusExtension struct{}

func (podStatusExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Type(PodStatusType, "podstatus pod pods",
		define.Column("Phase", ".phase"),
		define.Column("Ready", ".ready"),
		define.Column("Restarts", ".restarts"),
		define.Column("Stale", ".stale"),
	)
}

func init() { define.Register(&PodStatus{}) }
