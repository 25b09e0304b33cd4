package admin

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// Object is a Kubernetes object of any kind.
type Object struct {
	*unstructured.Unstructured

	// Source is the manifest and document that the object came from.
	Source string
}

// Parse parses manifests, and reports every error in them. Errors never quote values, which may be secret.
func Parse(manifests ...machineconfig.InlineManifest) ([]Object, error) {
	var (
		objects []Object
		errs    []error
	)

	for _, manifest := range manifests {
		documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifest.Contents)))

		for number := 1; ; number++ {
			source := fmt.Sprintf("manifest %q, document %d", manifest.Name, number)

			text, err := documents.Read()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				errs = append(errs, fmt.Errorf(`%s: text follows "---" on the same line; move it to the next line`, source))

				break
			}

			found, err := parseDocument(text, source)
			if objects = append(objects, found...); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", source, err))
			}
		}
	}

	return objects, errors.Join(errs...)
}

func parseDocument(text []byte, source string) ([]Object, error) {
	encoded, err := yaml.YAMLToJSON(text)
	if err != nil {
		// Keep only syntax errors, which have a line number: other errors may quote a value.
		return nil, errors.New("not valid YAML" + regexp.MustCompile(`: line \d+: .*`).FindString(err.Error()))
	}

	var value any
	if err := json.Unmarshal(encoded, &value); err != nil || value == nil {
		return nil, err
	}

	return objectsIn(value, source)
}

func objectsIn(value any, source string) ([]Object, error) {
	fields, _ := value.(map[string]any)
	o := Object{&unstructured.Unstructured{Object: fields}, source}

	if !o.IsList() || !strings.HasSuffix(o.GetKind(), "List") {
		return []Object{o}, o.normalize()
	}

	var objects []Object

	items, _ := fields["items"].([]any)
	for i, item := range items {
		found, err := objectsIn(item, fmt.Sprintf("%s, item %d", source, i+1))
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}

		objects = append(objects, found...)
	}

	return objects, nil
}

// normalize validates an object, and prepares it for server-side apply.
func (o Object) normalize() error {
	_, _, namespaceErr := unstructured.NestedString(o.Object, "metadata", "namespace")
	namespace, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", "namespace")

	switch {
	case !regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*/)?[a-z0-9-]+$`).MatchString(o.GetAPIVersion()) || o.GetKind() == "":
		return errors.New("not a Kubernetes object; give it an apiVersion, such as apps/v1, and a kind")
	case o.GetName() == "":
		return errors.New("metadata.name is missing or is not a string; give the object a name")
	case namespaceErr != nil && namespace != nil:
		return errors.New("metadata.namespace is not a string; put it in quotes")
	case len(content.IsPathSegmentName(o.GetName()))+len(content.IsPathSegmentName(o.GetNamespace())) > 0:
		return errors.New(`a name or namespace cannot be "." or "..", or have "/" or "%" in it; rename it`)
	}

	// `kubectl get -o yaml` adds these fields, and the server rejects them in an apply.
	for _, field := range []string{"uid", "resourceVersion", "managedFields", "creationTimestamp"} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}

	if o.isSecret() {
		return o.mergeStringData()
	}

	return nil
}

func (o Object) isSecret() bool { return o.GetAPIVersion() == "v1" && o.GetKind() == "Secret" }

// mergeStringData moves stringData into data, where server-side apply can track its keys.
// It also validates the values, because the server's error would quote an invalid one.
func (o Object) mergeStringData() error {
	data := map[string]any{}

	for _, field := range []string{"data", "stringData"} {
		entries, isMap := o.Object[field].(map[string]any)
		if !isMap && o.Object[field] != nil {
			return fmt.Errorf("%s is not a map; write it as KEY: VALUE", field)
		}

		for key, value := range entries {
			text, isString := value.(string)
			if !isString && value != nil {
				return fmt.Errorf("%s.%s is not a string; put it in quotes", field, key)
			}

			if field == "stringData" {
				text = base64.StdEncoding.EncodeToString([]byte(text))
			} else if _, err := base64.StdEncoding.DecodeString(text); err != nil {
				return fmt.Errorf("data.%s is not base64; encode it, or move it to stringData", key)
			}

			data[key] = text
		}

		delete(o.Object, field)
	}

	if len(data) > 0 {
		o.Object["data"] = data
	}

	return nil
}

const (
	namespaceKind = "Namespace"
	crdKind       = "CustomResourceDefinition.apiextensions.k8s.io"
)

func (o Object) groupKind() string { return o.GroupVersionKind().GroupKind().String() }

// sortForApply puts namespaces and CRDs first. Webhooks and APIServices go last, because they could block other objects.
func sortForApply(objects []Object) []Object {
	ranks := map[string]int{
		namespaceKind: -2, crdKind: -1,
		"APIService.apiregistration.k8s.io":                           1,
		"MutatingWebhookConfiguration.admissionregistration.k8s.io":   1,
		"ValidatingWebhookConfiguration.admissionregistration.k8s.io": 1,
	}

	return slices.SortedStableFunc(slices.Values(objects), func(a, b Object) int { return cmp.Compare(ranks[a.groupKind()], ranks[b.groupKind()]) })
}

// deduplicate drops exact duplicates. It rejects duplicates that differ, which would overwrite each other on every run.
func deduplicate(objects []Object) ([]Object, error) {
	var (
		kept []Object
		errs []error
		seen = map[[3]string]Object{}
	)

	for _, o := range objects {
		key := [3]string{o.groupKind(), cmp.Or(o.GetNamespace(), "default"), o.GetName()}

		if first, repeated := seen[key]; !repeated {
			seen[key], kept = o, append(kept, o)
		} else if render(first.Object) != render(o.Object) {
			errs = append(errs, fmt.Errorf("%s: the %s %q differs from the one in %s; keep one of them", o.Source, o.GetKind(), o.GetName(), first.Source))
		}
	}

	return kept, errors.Join(errs...)
}

// defines reports whether o is the CustomResourceDefinition that serves another object.
func (o Object) defines(other Object) bool {
	group, _, _ := unstructured.NestedString(o.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(o.Object, "spec", "names", "kind")
	versions, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "versions")
	list, _ := versions.([]any)

	return o.groupKind() == crdKind && other.groupKind() == kind+"."+group && slices.ContainsFunc(list, func(item any) bool {
		version, _ := item.(map[string]any)

		return version["name"] == other.GroupVersionKind().Version && version["served"] == true
	})
}
