// Package flags reads the kubelet's arguments, which a KubeletSpec always has as --name=value.
package flags

import (
	"strings"

	cliflag "k8s.io/component-base/cli/flag"
)

// Set has the values of each flag, in order. The names have no leading dashes.
type Set map[string][]string

// Parse reads a KubeletSpec's arguments.
func Parse(args []string) Set {
	set := Set{}

	for _, arg := range args {
		name, value, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		set[name] = append(set[name], value)
	}

	return set
}

// Has reports whether a flag is given, even with an empty value.
func (s Set) Has(name string) bool { return len(s[name]) > 0 }

// Get returns a flag's last value, which is the one that the kubelet uses, or "".
func (s Set) Get(name string) string {
	if !s.Has(name) {
		return ""
	}

	return s[name][len(s[name])-1]
}

// NodeLabels returns the labels of every --node-labels flag: the kubelet merges repeats of this one.
func (s Set) NodeLabels() map[string]string {
	labels := cliflag.ConfigurationMap{}
	for _, value := range s["node-labels"] {
		_ = labels.Set(value) // it accepts any text
	}

	return labels
}
