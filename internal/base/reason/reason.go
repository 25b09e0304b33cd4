// Package reason attaches a machine-readable code to an error, as a Kubernetes condition has a
// reason beside its message. Logic reads the code, so that messages can be reworded freely.
package reason

import "errors"

// Code is published in ControllerStatus and in the API, so a released code never changes.
type Code string

// The host and the kubelet.
const (
	RuntimeUnavailable  Code = "RuntimeUnavailable"  // containerd does not answer
	RuntimeUnresponsive Code = "RuntimeUnresponsive" // containerd accepts connections, and is hung
	CRINotServed        Code = "CRINotServed"        // containerd answers, without its CRI plugin
	DiskFull            Code = "DiskFull"            // or below an eviction threshold, like the next
	InodesExhausted     Code = "InodesExhausted"
	DiskReadOnly        Code = "DiskReadOnly"
	SwapEnabled         Code = "SwapEnabled"
	ClockWrong          Code = "ClockWrong"
	PortInUse           Code = "PortInUse"        // another program has one of the kubelet's ports
	KubeletUnhealthy    Code = "KubeletUnhealthy" // it runs, and fails its health probe
	KubeletStopped      Code = "KubeletStopped"   // by an operator
	KubeletStarting     Code = "KubeletStarting"
	KubeletStopping     Code = "KubeletStopping"
	KubeletFailed       Code = "KubeletFailed" // it exited, or could not be started
	KubeletOOMKilled    Code = "KubeletOOMKilled"
	KubeletWaiting      Code = "KubeletWaiting" // for anything that has no code of its own
	NoNodeAddress       Code = "NoNodeAddress"
	HostCheckFailed     Code = "HostCheckFailed" // a check that has no code of its own
)

// The config, and controllers that give no code of their own.
const (
	NoConfig          Code = "NoConfig"      // the node is new, or was reset
	ConfigInvalid     Code = "ConfigInvalid" // it was refused or rolled back
	ConfigDrift       Code = "ConfigDrift"   // the files differ from the active revision
	ChangePending     Code = "ChangePending" // a change, or the first config, waits for something
	ChangeFailed      Code = "ChangeFailed"
	ApplyLoopStuck    Code = "ApplyLoopStuck" // a step that should be short has not returned
	OnProbation       Code = "OnProbation"
	ControllerWaiting Code = "ControllerWaiting"
	ControllerFailed  Code = "ControllerFailed"
)

// The node and its cluster.
const (
	CertificatePending   Code = "CertificatePending" // the kubelet has no client certificate yet
	CertificateExpired   Code = "CertificateExpired"
	CertificateRefused   Code = "CertificateRefused" // the API server answered the request with an error
	APIServerUnreachable Code = "APIServerUnreachable"
	NodeNotRegistered    Code = "NodeNotRegistered"
	NodeNotReporting     Code = "NodeNotReporting" // its Ready condition is Unknown
	NodeNotReady         Code = "NodeNotReady"     // for a reason that has no code of its own
	NetworkNotReady      Code = "NetworkNotReady"
)

// Why the API server is unreachable, where a host check can tell.
const (
	APIServerNameUnresolved     Code = "APIServerNameUnresolved"
	APIServerNoRoute            Code = "APIServerNoRoute"
	APIServerDown               Code = "APIServerDown"               // it refuses connections, or answers with a server error
	APIServerUntrusted          Code = "APIServerUntrusted"          // its certificate is from another CA, or for another name
	APIServerCertificateExpired Code = "APIServerCertificateExpired" // or not yet valid
)

// Waits of a change that leave the running kubelet alone.
const (
	Paused              Code = "Paused"
	AwaitingConfirm     Code = "AwaitingConfirm"
	AwaitingRollout     Code = "AwaitingRollout" // for a slot
	Queued              Code = "Queued"          // behind another request
	NoGoodRevision      Code = "NoGoodRevision"  // a NodePatch needs a revision to roll back to
	Draining            Code = "Draining"
	WrongKubeletVersion Code = "WrongKubeletVersion" // the node has no kubelet of the config's kubeletVersion
)

type coded struct {
	error

	code Code
}

func (c coded) Unwrap() error { return c.error }

// With returns err with a code. It returns nil for nil.
func With(code Code, err error) error {
	if err == nil {
		return nil
	}

	return coded{err, code}
}

// Of returns the outermost code in err's chain, or "".
func Of(err error) Code {
	found, _ := errors.AsType[coded](err)

	return found.code
}
