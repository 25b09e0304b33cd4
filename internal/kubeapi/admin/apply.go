package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

// fieldManager owns what is applied.
const fieldManager = "keelson"

// ApplyOptions says how to apply.
type ApplyOptions struct {
	DryRun bool
	// ForceConflicts takes over fields that another manager has set.
	ForceConflicts bool
	// ShowSecrets is about diffs.
	ShowSecrets bool
}

// Action is what became of an object, or in a dry run would.
type Action string

// The actions.
const (
	Created   Action = "created"
	Changed   Action = "changed"
	Unchanged Action = "unchanged"
	Failed    Action = "failed"
)

// Result is about one object.
type Result struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	Action     Action `json:"action"`
	// Message says why it failed, or why a dry run could not ask the server.
	Message string `json:"message,omitempty"`
	// Diff is given in a dry run.
	Diff string `json:"diff,omitempty"`
}

// Apply creates or updates objects, and deletes none. It reports on each in turn, and goes on after one that fails.
func (a *Admin) Apply(ctx context.Context, objects []Object, options ApplyOptions, report func(Result)) error {
	objects, err := distinct(objects)
	if err != nil {
		return err
	}

	run := application{Admin: a, ApplyOptions: options}

	for _, o := range inOrder(objects) {
		result, err := run.apply(ctx, o)
		if ctx.Err() != nil {
			return fmt.Errorf("%w; run it again for the rest", context.Cause(ctx))
		}

		if err != nil {
			result = Result{Action: Failed, Message: fmt.Sprintf("%s: %v", o.Source, err)}
		} else if kind := o.groupKind(); result.Action != Unchanged && (kind == namespaceKind || kind == crdKind) {
			run.fresh = append(run.fresh, o)
		}

		result.APIVersion, result.Kind, result.Namespace, result.Name = o.GetAPIVersion(), o.GetKind(), o.GetNamespace(), o.GetName()
		report(result)
	}

	return nil
}

// application is one run of Apply.
type application struct {
	*Admin
	ApplyOptions

	// fresh holds the Namespaces and CustomResourceDefinitions that this run has written, or would have.
	fresh []Object
}

// apply waits for what this run has just made: the server takes a moment to serve a new kind, and to give a new namespace its account.
func (r *application) apply(ctx context.Context, o Object) (Result, error) {
	const patience, pause = 30 * time.Second, 100 * time.Millisecond

	for deadline := time.Now().Add(patience); ; time.Sleep(pause) {
		result, err := r.try(ctx, o)

		switch {
		case !r.tooEarly(o, err) || time.Now().After(deadline):
			return result, err
		case r.DryRun:
			return Result{Action: Created, Message: "the server cannot check it until its namespace or kind is there", Diff: diff(o, nil, o.Object, r.ShowSecrets)}, nil
		}
	}
}

func (r *application) tooEarly(o Object, err error) bool {
	missing := apierrors.IsNotFound(err)
	noAccount := o.groupKind() == "Pod" && apierrors.IsForbidden(err) && !r.DryRun && lacksAccount(err)

	return slices.ContainsFunc(r.fresh, func(fresh Object) bool {
		return fresh.defines(o) && (missing || errors.Is(err, errUnknownKind)) || fresh.holds(o) && (missing || noAccount)
	})
}

func lacksAccount(err error) bool {
	return strings.Contains(err.Error(), `serviceaccount "default" not found`)
}

// try asks before it writes. A write that changes nothing but the record of who owns a field would still be one.
func (r *application) try(ctx context.Context, o Object) (Result, error) {
	path, err := r.locate(ctx, o)
	if err != nil {
		return Result{}, err
	}

	var live map[string]any
	if err := r.find(ctx, path, &live); err != nil {
		return Result{}, err
	}

	merged, err := r.patch(ctx, path, o, r.DryRun || live != nil)
	if err != nil {
		return Result{}, err
	}

	result := Result{Action: Created}

	switch {
	case live != nil && render(essence(live)) == render(essence(merged)):
		return Result{Action: Unchanged}, nil
	case live != nil:
		result.Action = Changed
	}

	if r.DryRun {
		result.Diff = diff(o, live, merged, r.ShowSecrets)
	} else if live != nil {
		_, err = r.patch(ctx, path, o, false)
	}

	return result, err
}

func (r *application) patch(ctx context.Context, path string, o Object, dryRun bool) (merged map[string]any, _ error) {
	body, err := o.MarshalJSON()
	if err != nil {
		return nil, err
	}

	request := r.rest.Patch(types.ApplyYAMLPatchType).AbsPath(path).Body(body).
		Param("fieldManager", fieldManager).Param("force", strconv.FormatBool(r.ForceConflicts))
	if dryRun {
		request.Param("dryRun", "All")
	}

	if err = send(ctx, request, &merged); apierrors.IsConflict(err) && !r.ForceConflicts {
		err = fmt.Errorf("%w; leave those fields out, or take them over with --force-conflicts", err)
	}

	return merged, err
}
