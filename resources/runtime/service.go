package runtime

import (
	"time"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"

	"github.com/keelson-project/keelson/resources/internal/define"
)

// ServiceType is the type of Service.
const ServiceType = "Services.runtime.keelson.dev"

// Service is the state of a program that the agent runs.
type Service = typed.Resource[ServiceSpec, serviceExtension]

// ServiceSpec is the content of a Service.
type ServiceSpec struct {
	State ServiceState `yaml:"state" protobuf:"1"`
	PID   int          `yaml:"pid,omitempty" protobuf:"2"`
	// Healthy is the outcome of the last health probe.
	Healthy bool `yaml:"healthy" protobuf:"3"`
	// Started is when the running process began.
	Started time.Time `yaml:"started,omitempty" protobuf:"4"`
	// Restarts counts the restarts since the agent started.
	Restarts int `yaml:"restarts" protobuf:"5"`
	// Reason says why the service is in this state.
	Reason   string `yaml:"reason,omitempty" protobuf:"6"`
	LastExit *Exit  `yaml:"lastExit,omitempty" protobuf:"7"`
	// Paused is set while changes are refused and nothing is repaired.
	Paused bool `yaml:"paused,omitempty" protobuf:"8"`
	// The expiry dates are zero where there is no such certificate.
	ClientCertificateExpires  time.Time `yaml:"clientCertificateExpires,omitempty" protobuf:"9"`
	ServingCertificateExpires time.Time `yaml:"servingCertificateExpires,omitempty" protobuf:"10"`
	// Revision is the newest revision that matches the running process's settings, or 0 if that is not known.
	Revision uint64 `yaml:"revision,omitempty" protobuf:"11"`
	// Failures counts consecutive failures since the last stable run or new spec.
	Failures int `yaml:"failures,omitempty" protobuf:"12"`
	// TotalFailures counts the failures since the agent started.
	TotalFailures int `yaml:"totalFailures,omitempty" protobuf:"13"`
}

// KubeletServiceID is the ID of the kubelet's Service.
const KubeletServiceID = "kubelet"

// ServiceState is the state of a service.
type ServiceState string

// The states of a service.
const (
	ServiceWaiting  ServiceState = "waiting" // for a spec or a prerequisite
	ServiceRunning  ServiceState = "running"
	ServiceStopping ServiceState = "stopping"
	ServiceBackoff  ServiceState = "backoff" // it exited, and will be started again
	ServiceStopped  ServiceState = "stopped" // by an operator
)

// Exit describes the end of a process.
type Exit struct {
	Time time.Time `yaml:"time" protobuf:"1"`
	// Code is -1 when a signal ended the process, or when it was not this agent's child.
	Code   int    `yaml:"code" protobuf:"2"`
	Reason string `yaml:"reason" protobuf:"3"`
	// Failed is false if the agent stopped the process on purpose.
	Failed bool `yaml:"failed" protobuf:"4"`
	// Revision is the newest revision that matched the process's settings.
	Revision uint64 `yaml:"revision,omitempty" protobuf:"5"`
}

// NewService makes a Service.
func NewService(id string, spec ServiceSpec) *Service {
	return define.New[serviceExtension](id, spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s ServiceSpec) DeepCopy() ServiceSpec {
	if s.LastExit != nil {
		s.LastExit = new(*s.LastExit)
	}

	return s
}

type serviceExtension struct{}

func (serviceExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Type(ServiceType, "service svc",
		define.Column("State", ".state"),
		define.Column("PID", ".pid"),
		define.Column("Healthy", ".healthy"),
		define.Column("Restarts", ".restarts"),
		define.Column("Reason", ".reason"),
	)
}

func init() { define.Register(&Service{}) }
