package reconcile

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/controller/generic"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/typed"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Step is one pass of a controller. The first input that carries a config revision sets the step's
// revision, and its outputs are stamped with it. An input of another revision makes the step wait.
// So one edit that arrives through several inputs gives one output, never a half-applied one.
type Step struct {
	Logger *zap.Logger

	runtime  controller.Runtime
	revision uint64
	warnings []string
	after    time.Duration
}

// Warn adds to the status's warnings.
func (s *Step) Warn(warnings ...string) { s.warnings = append(s.warnings, warnings...) }

// After asks for another step within this time, even if nothing changes.
func (s *Step) After(delay time.Duration) {
	if delay = max(delay, time.Nanosecond); s.after == 0 || delay < s.after {
		s.after = delay
	}
}

// Revision is the config revision of the inputs read so far, or 0.
func (s *Step) Revision() uint64 { return s.revision }

// Runtime reads and writes without regard to revisions, for resources that are not derived from the config.
func (s *Step) Runtime() controller.ReaderWriter { return s.runtime }

func (s *Step) checkRevision(r resource.Resource) error {
	switch revision := engine.RevisionOf(r); {
	case revision == 0:
	case s.revision == 0:
		s.revision = revision
	case s.revision != revision:
		return WaitingOn(r.Metadata().Type(), "its inputs to agree: %s is of revision %d, not %d", shortName(r.Metadata().Type()), revision, s.revision)
	}

	return nil
}

func shortName(resourceType resource.Type) string {
	name, _, _ := strings.Cut(resourceType, ".")

	return strings.ToLower(name)
}

// Get reads a required input. If it is missing, the error makes the controller wait for it.
func Get[T generic.ResourceWithRD](ctx context.Context, s *Step, id resource.ID) (T, error) {
	found, ok, err := Peek[T](ctx, s, id)
	if err != nil {
		return found, err
	}

	if !ok {
		resourceType := found.ResourceDefinition().Type

		return found, WaitingOn(resourceType, "%s/%s", shortName(resourceType), id)
	}

	return found, s.checkRevision(found)
}

// Peek reads a resource that may be absent, whatever its revision.
func Peek[T generic.ResourceWithRD](ctx context.Context, s *Step, id resource.ID) (T, bool, error) {
	found, err := safe.ReaderGetByID[T](ctx, s.runtime, id)
	if state.IsNotFoundError(err) {
		return found, false, nil
	}

	return found, err == nil, err
}

// List reads all inputs of a type.
func List[T generic.ResourceWithRD](ctx context.Context, s *Step) ([]T, error) {
	list, err := safe.ReaderListAll[T](ctx, s.runtime)
	if err != nil {
		return nil, err
	}

	for item := range list.All() {
		if err := s.checkRevision(item); err != nil {
			return nil, err
		}
	}

	return slices.Collect(list.All()), nil
}

// Put creates or updates an output. One that has not changed keeps its version.
func Put[S typed.DeepCopyable[S], E typed.Extension](ctx context.Context, s *Step, output *typed.Resource[S, E]) error {
	spec := *output.TypedSpec()

	return safe.WriterModify(ctx, s.runtime, output, func(current *typed.Resource[S, E]) error {
		*current.TypedSpec() = spec
		engine.Stamp(current, s.revision)

		return nil
	})
}

// PutAll makes these the only outputs of their type. It deletes last, so that a reader in
// between sees mixed revisions and waits.
func PutAll[S typed.DeepCopyable[S], E typed.Extension](ctx context.Context, s *Step, outputs []*typed.Resource[S, E]) error {
	s.runtime.StartTrackingOutputs()

	var putErr error

	for _, output := range outputs {
		if err := Put(ctx, s, output); err != nil {
			putErr = err
		}
	}

	if err := safe.CleanupOutputs[*typed.Resource[S, E]](ctx, s.runtime); err != nil {
		return err
	}

	return putErr
}

// Waiting reports that something outside the state is missing. The text follows "waiting for", and
// may wrap an error with %w. The step is not retried: use Step.After or Controller.Watch for that.
func Waiting(format string, args ...any) error {
	return &engine.NotReady{State: runtime.ControllerWaiting, Cause: fmt.Errorf(format, args...)}
}

// WaitingOn reports that an input of this type is not ready. `keelson status` leaves such a wait
// out, because the controller that writes the input reports the cause.
func WaitingOn(inputType, format string, args ...any) error {
	return &engine.NotReady{State: runtime.ControllerWaiting, Cause: fmt.Errorf(format, args...), Input: inputType}
}

// Invalid reports that an input is wrong. The step runs again when an input changes.
func Invalid(err error) error {
	return &engine.NotReady{State: runtime.ControllerInvalid, Cause: err}
}
