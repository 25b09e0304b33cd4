package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
)

// ApplyOptions are the options of Apply.
type ApplyOptions struct {
	DryRun bool
	// ForceConflicts takes over fields that another manager has set.
	ForceConflicts bool
	// ShowSecrets turns off masking in diffs.
	ShowSecrets bool
}

// Action is what Apply did to an object, or would do in a dry run.
type Action string

// The actions.
const (
	Created   Action = "created"
	Changed   Action = "changed"
	Unchanged Action = "unchanged"
	Failed    Action = "failed"
)

// Result is the result of applying one object.
type Result struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	Action     Action `json:"action"`
	// Message says why the object failed, or why a dry run could not validate it.
	Message string `json:"message,omitempty"`
	// Diff is set in a dry run.
	Diff string `json:"diff,omitempty"`
}

// Apply creates or updates objects, and never deletes. It reports each result, and continues after a failure.
func (a *Admin) Apply(ctx context.Context, objects []Object, options ApplyOptions, report func(Result)) error {
	objects, err := deduplicate(objects)
	if err != nil {
		return err
	}

	run := applier{Admin: a, ApplyOptions: options}

	for _, o := range sortForApply(objects) {
		result, err := run.apply(ctx, o)
		if ctx.Err() != nil {
			return fmt.Errorf("%w; run the command again to apply the remaining objects", context.Cause(ctx))
		}

		if err != nil {
			result = Result{Action: Failed, Message: fmt.Sprintf("%s: %v", o.Source, err)}
		} else if kind := o.groupKind(); result.Action != Unchanged && (kind == namespaceKind || kind == crdKind) {
			run.written = append(run.written, o)
		}

		result.APIVersion, result.Kind, result.Namespace, result.Name = o.GetAPIVersion(), o.GetKind(), o.GetNamespace(), o.GetName()
		report(result)
	}

	return nil
}

// applier holds the state of one Apply call.
type applier struct {
	*Admin
	ApplyOptions

	// written holds the Namespaces and CustomResourceDefinitions that this call has written, or would have.
	written []Object
}

// apply retries while the server is not yet serving a new kind, or has not yet given a new namespace its service account.
func (r *applier) apply(ctx context.Context, o Object) (Result, error) {
	const timeout, interval = 30 * time.Second, 100 * time.Millisecond

	for deadline := time.Now().Add(timeout); ; time.Sleep(interval) {
		result, err := r.applyOnce(ctx, o)

		switch {
		case !r.dependencyPending(o, err) || time.Now().After(deadline):
			return result, err
		case r.DryRun:
			return Result{Action: Created, Message: "the server cannot validate it until its namespace or kind exists", Diff: diff(o, nil, o.Object, r.ShowSecrets)}, nil
		}
	}
}

func (r *applier) dependencyPending(o Object, err error) bool {
	missing := apierrors.IsNotFound(err)
	noAccount := o.groupKind() == "Pod" && apierrors.IsForbidden(err) && !r.DryRun && strings.Contains(err.Error(), `serviceaccount "default" not found`)

	return slices.ContainsFunc(r.written, func(w Object) bool {
		isNamespace := w.groupKind() == namespaceKind && w.GetName() == o.GetNamespace()

		return w.defines(o) && (missing || errors.Is(err, errUnknownKind)) || isNamespace && (missing || noAccount)
	})
}

// applyOnce does a dry run before it updates an object: applying an unchanged object could still rewrite its managedFields.
func (r *applier) applyOnce(ctx context.Context, o Object) (Result, error) {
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
	case live != nil && render(withoutServerFields(live)) == render(withoutServerFields(merged)):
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

func (r *applier) patch(ctx context.Context, path string, o Object, dryRun bool) (merged map[string]any, _ error) {
	body, err := o.MarshalJSON()
	if err != nil {
		return nil, err
	}

	request := r.rest.Patch(types.ApplyYAMLPatchType).AbsPath(path).Body(body).
		Param("fieldManager", "keelson").Param("force", strconv.FormatBool(r.ForceConflicts))
	if dryRun {
		request.Param("dryRun", "All")
	}

	if err = apiclient.Decode(request.Do(ctx), &merged); apierrors.IsConflict(err) && !r.ForceConflicts {
		err = fmt.Errorf("%w; remove those fields, or take them over with --force-conflicts", err)
	}

	return merged, err
}

// withoutServerFields returns a copy of an object without the fields that the server and its controllers maintain.
func withoutServerFields(object map[string]any) map[string]any {
	if object == nil {
		return nil
	}

	metadata, _ := object["metadata"].(map[string]any)
	object, metadata = maps.Clone(object), maps.Clone(metadata)

	for _, field := range []string{"uid", "resourceVersion", "generation", "managedFields", "creationTimestamp"} {
		delete(metadata, field)
	}

	object["metadata"] = metadata
	delete(object, "status")

	return object
}

func render(object map[string]any) string {
	if object == nil {
		return ""
	}

	text, _ := yaml.Marshal(object) // it came from JSON

	return string(text)
}

// diff returns a unified diff from the live object, which may be nil, to the merged one.
func diff(o Object, live, merged map[string]any, showSecrets bool) string {
	live, merged = withoutServerFields(live), withoutServerFields(merged)
	if o.isSecret() && !showSecrets {
		live, merged = masked(live, merged, "before"), masked(merged, live, "after")
	}

	name := path.Join(o.GetKind(), o.GetNamespace(), o.GetName())

	return udiff.Unified("live/"+name, "merged/"+name, render(live), render(merged))
}

// masked hides a Secret's values, and marks those that differ from the other side of the diff. It also
// hides the annotations, because some tools store a full copy of the object there.
func masked(secret, other map[string]any, mark string) map[string]any {
	hide := func(parent, otherParent map[string]any, field string) {
		entries, _ := parent[field].(map[string]any)
		others, _ := otherParent[field].(map[string]any)
		hidden := map[string]any{}

		for key, value := range entries {
			hidden[key] = "***"
			if others[key] != nil && others[key] != value {
				hidden[key] = "*** (" + mark + ")"
			}
		}

		if entries != nil {
			parent[field] = hidden
		}
	}

	secret = withoutServerFields(secret) // a copy
	metadata, _ := secret["metadata"].(map[string]any)
	otherMetadata, _ := other["metadata"].(map[string]any)

	hide(secret, other, "data")
	hide(metadata, otherMetadata, "annotations")

	return secret
}
