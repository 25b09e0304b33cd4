package controllertest

import (
	"fmt"
	"strings"

	"github.com/cosi-project/runtime/pkg/controller/generic"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"go.yaml.in/yaml/v4"

	"github.com/keelson-project/keelson/resources/runtime"
)

// Get returns a resource. If there is none it ends the test, saying what the controllers wait for.
func Get[T generic.ResourceWithRD](r *Runtime, id resource.ID) T {
	r.tb.Helper()
	r.Settle()

	found, err := safe.StateGetByID[T](r.tb.Context(), r.state, id)
	if err != nil {
		r.tb.Fatalf("%v%s", err, r.notReady())
	}

	return found
}

// AssertSpec checks that a resource exists with the wanted one's spec. Specs are compared as the
// API shows them, so a nil list equals an empty one.
func AssertSpec(r *Runtime, want resource.Resource) {
	r.tb.Helper()
	r.Settle()

	got, err := r.state.Get(r.tb.Context(), want.Metadata())
	if err != nil {
		r.tb.Errorf("%v%s", err, r.notReady())
	} else if got, wanted := r.show(got), r.show(want); got != wanted {
		r.tb.Errorf("%s is\n%s\nwant\n%s%s", resource.String(want), got, wanted, r.notReady())
	}
}

// AssertAbsent checks that there is no such resource.
func AssertAbsent[T generic.ResourceWithRD](r *Runtime, id resource.ID) {
	r.tb.Helper()
	r.Settle()

	if found, err := safe.StateGetByID[T](r.tb.Context(), r.state, id); err == nil {
		r.tb.Errorf("%s exists:\n%s", resource.String(found), r.show(found))
	} else if !state.IsNotFoundError(err) {
		r.tb.Error(err)
	}
}

// AssertVersions checks how often a resource has been written since the start, also across deletions.
func AssertVersions[T generic.ResourceWithRD](r *Runtime, id resource.ID, want int) {
	r.tb.Helper()
	r.Settle()

	var empty T

	if got := r.recorder.count(empty.ResourceDefinition().Type, id); got != want {
		r.tb.Errorf("%s(%s) has had %d versions, want %d", empty.ResourceDefinition().Type, id, got, want)
	}
}

// AssertStatus checks a controller's state, and that its message contains the given text.
func AssertStatus(r *Runtime, name string, want runtime.ControllerState, contains string) {
	r.tb.Helper()

	if got := Get[*runtime.ControllerStatus](r, name).TypedSpec(); got.State != want || !strings.Contains(got.Message, contains) {
		r.tb.Errorf("%s is %s (%q), want %s (%q)", name, got.State, got.Message, want, contains)
	}
}

func (r *Runtime) show(res resource.Resource) string {
	r.tb.Helper()

	text, err := yaml.Marshal(res.Spec())
	r.must(err)

	return string(text)
}

// notReady lists the controllers that are not ready, a line each.
func (r *Runtime) notReady() string {
	var lines strings.Builder

	statuses, _ := safe.StateListAll[*runtime.ControllerStatus](r.tb.Context(), r.state)
	for status := range statuses.All() {
		if spec := status.TypedSpec(); spec.State != runtime.ControllerReady {
			fmt.Fprintf(&lines, "\n%s is %s: %s", status.Metadata().ID(), spec.State, spec.Message)
		}
	}

	return lines.String()
}
