package diagnosis

import (
	"regexp"
	"sync"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/resources/runtime"
)

// camelCase is the form of a Node condition's reason. A hosted controller can publish any text as its code.
var camelCase = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,63}$`) })

// codeOf returns the code of a controller that is not ready: its own, or else a general one for its state.
func codeOf(status *runtime.ControllerStatus) string {
	spec := status.TypedSpec()
	if camelCase().MatchString(spec.Reason) {
		return spec.Reason
	}

	ifWaiting, ifFailed := reason.ControllerWaiting, reason.ControllerFailed

	switch status.Metadata().ID() {
	case applyLoop:
		ifWaiting, ifFailed = reason.ChangePending, reason.ChangeFailed
	case kubelet:
		ifWaiting, ifFailed = reason.KubeletWaiting, reason.KubeletFailed
	case nodeIP:
		ifWaiting = reason.NoNodeAddress
	}

	switch spec.State {
	case runtime.ControllerWaiting:
		return string(ifWaiting)
	case runtime.ControllerInvalid:
		return string(reason.ConfigInvalid)
	default:
		return string(ifFailed)
	}
}
