package sweep_test

import (
	"encoding/json"
	"slices"
	"strings"
)

type assignment struct {
	setting

	value any
}

// change is the content of one patch.
type change []assignment

func field(name string, value any) assignment { return assignment{setting{extraConfig, name}, value} }

func (c change) String() string {
	parts := make([]string, len(c))
	for i, a := range c {
		parts[i] = string(a.place) + "." + a.name + ": " + toJSON(a.value)
	}

	return strings.Join(parts, ", ")
}

// patch returns the argument of `keelson patch -p`.
func (c change) patch() string {
	kubelet, host := object{}, object{}

	for _, a := range c {
		if a.place == hostConfig {
			host[a.name] = a.value
		} else {
			put(kubelet, strings.Split(string(a.place)+"."+a.name, "."), a.value)
		}
	}

	var documents []string

	if len(kubelet) > 0 {
		documents = append(documents, toJSON(object{"machine": object{"kubelet": kubelet}}))
	}

	if len(host) > 0 {
		host["apiVersion"], host["kind"] = "keelson.dev/v1alpha1", "HostConfig"
		documents = append(documents, toJSON(host))
	}

	return strings.Join(documents, "\n---\n")
}

// sets reports whether the change gives a setting this value, as a field or as a flag.
func (c change) sets(name string, value bool) bool {
	return slices.ContainsFunc(c, func(a assignment) bool { return a.name == name && flagText(name, a.value) == flagText(name, value) })
}

func put(parent object, path []string, value any) {
	for _, key := range path[:len(path)-1] {
		if parent[key] == nil {
			parent[key] = object{}
		}

		parent = parent[key].(object)
	}

	parent[path[len(path)-1]] = value
}

// toJSON is for values that the tests build, which can always be encoded.
func toJSON(value any) string {
	var text strings.Builder

	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)

	if err := encoder.Encode(value); err != nil {
		panic(err)
	}

	return strings.TrimSpace(text.String())
}
