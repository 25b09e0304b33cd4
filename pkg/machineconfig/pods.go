package machineconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	strictjson "sigs.k8s.io/json"
)

const codeIncompletePod = "incomplete-pod"

func (d decoder) staticPods() []StaticPod {
	var pods []StaticPod

	seen := map[[2]string]setting{}
	add := func(given setting, defaultName string) {
		pod, ok := d.staticPod(given, defaultName)
		id := [2]string{pod.Namespace, pod.Name}

		if first, twice := seen[id]; ok && twice {
			d.fail(codeDuplicate, given.position(), given.keyPath,
				"a static pod named "+quote(pod.Name)+" is already at "+first.position().String(), "rename one, or replace the list with $patch: replace")
		} else if ok {
			seen[id], pods = given, append(pods, pod)
		}
	}

	for _, given := range d.at("machine.pods").items() {
		add(given, "")
	}

	for _, document := range d.ofKind("KubeStaticPodConfig") {
		if given := d.required(document, "pod"); given.is(kindMap) && !given.isEmpty() {
			add(given, d.required(document, "name").value())
		}
	}

	return pods
}

func (d decoder) staticPod(given setting, defaultName string) (StaticPod, bool) {
	metadata := given.child("metadata")
	pod := StaticPod{
		Namespace: cmp.Or(metadata.get("namespace").value(), "default"),
		Name:      cmp.Or(metadata.get("name").value(), defaultName),
	}

	// Both become part of a file name.
	if len(validation.IsDNS1123Subdomain(pod.Name)) > 0 || len(validation.IsDNS1123Label(pod.Namespace)) > 0 || len(pod.Name) > 150 {
		d.fail(codeBadValue, given.position(), metadata.keyPath, "a static pod needs a valid name and namespace", `use up to 150 lower-case letters, digits and "-"`)

		return pod, false
	}

	if cmp.Or(given.get("kind").value(), "Pod") != "Pod" || cmp.Or(given.get("apiVersion").value(), "v1") != "v1" {
		d.fail(codeBadValue, given.position(), given.keyPath, "a static pod must have apiVersion v1 and kind Pod", "apply other objects to the cluster with kubectl")

		return pod, false
	}

	manifest, fields := given.shallowCopy(), &node{kind: kindMap, key: "metadata"}
	if metadata.is(kindMap) && !metadata.invalid {
		fields = metadata.shallowCopy()
	}

	fields.put(&node{kind: kindText, key: "name", text: pod.Name})
	manifest.put(fields)
	manifest.put(&node{kind: kindText, key: "apiVersion", text: "v1"})
	manifest.put(&node{kind: kindText, key: "kind", text: "Pod"})
	pod.Manifest = manifest.json()

	return pod, d.checkPod(given, []byte(pod.Manifest))
}

// checkPod decodes the pod. Unknown keys are only warnings, because the kubelet may be newer than our Pod type.
func (d decoder) checkPod(given setting, manifest []byte) bool {
	var pod corev1.Pod

	unknown, err := strictjson.UnmarshalStrict(manifest, &pod)
	if err != nil {
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			at := cmp.Or(findMismatch(given, parsePath(mismatch.Field), mismatch.Value), &given)
			hint := map[reflect.Kind]string{reflect.String: "put it in quotes", reflect.Bool: "write true or false"}[mismatch.Type.Kind()]
			d.fail(codeWrongType, at.position(), at.keyPath, "in a Pod, this must be of the type "+mismatch.Type.String(), cmp.Or(hint, "check its quotes, dashes and indentation"))
		} else {
			d.fail(codeWrongType, given.position(), given.keyPath, "the kubelet could not read this pod", "check its quantities and times")
		}

		return false
	}

	for _, err := range unknown {
		if field, ok := errors.AsType[strictjson.FieldError](err); ok {
			at := given
			for _, key := range parsePath(field.FieldPath()) {
				if at.get(key) != nil {
					at = at.child(key)
				}
			}

			d.add(SeverityWarning, codeUnknownKey, at.keyAt.position(), at.keyPath, "a Pod has no such key, so the kubelet ignores it", "check its spelling and indentation")
		}
	}

	d.checkContainers(given.child("spec"))
	d.checkReferences(given.child("spec"))

	if len(pod.Spec.Containers) == 0 {
		d.fail(codeMissing, given.position(), given.keyPath, "the pod has no containers", "add spec.containers")
	}

	return len(pod.Spec.Containers) > 0
}

// checkContainers only warns, so that a node that already has such a pod can still load its config.
// Preflight refuses a change that adds one.
func (d decoder) checkContainers(spec setting) {
	for _, container := range slices.Concat(spec.child("initContainers").items(), spec.child("containers").items()) {
		for _, key := range []string{"name", "image"} {
			if strings.TrimSpace(container.get(key).value()) == "" {
				d.add(SeverityWarning, codeIncompletePod, container.position(), container.keyPath,
					"the container has no "+key+", so the kubelet ignores the whole pod", "add its "+key)
			}
		}
	}
}

// findMismatch finds the value that a JSON type error refers to. The error's path omits list indexes and map keys.
func findMismatch(at setting, keys path, jsonType string) *setting {
	kinds := map[string]kind{"string": kindText, "number": kindNumber, "bool": kindBool, "array": kindList, "object": kindMap}

	switch {
	case len(keys) == 0 && at.is(kinds[jsonType]):
		return &at
	case len(keys) > 0 && at.is(kindMap):
		return findMismatch(at.child(keys[0]), keys[1:], jsonType)
	}

	for _, item := range at.items() {
		if found := findMismatch(item, keys, jsonType); found != nil {
			return found
		}
	}

	return nil
}
