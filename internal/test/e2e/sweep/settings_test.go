package sweep_test

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/kubelet/config/v1beta1"
)

// place is the part of a machine config that holds a setting.
type place string

const (
	extraConfig place = "extraConfig"
	extraArgs   place = "extraArgs"
	hostConfig  place = "HostConfig"
)

// setting is a field or a flag. A nested field's name has dots.
type setting struct {
	place place
	name  string
}

// candidate is a setting with the values to try.
type candidate struct {
	setting

	values []any
}

// fields lists the fields of a KubeletConfiguration.
func fields() []candidate { return fieldsOf(reflect.TypeFor[v1beta1.KubeletConfiguration](), "") }

func fieldsOf(parent reflect.Type, prefix string) (all []candidate) {
	for field := range parent.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")

		kind := field.Type
		if kind.Kind() == reflect.Pointer {
			kind = kind.Elem()
		}

		typeName := kind.Kind().String()

		switch {
		case strings.HasSuffix(kind.Name(), "Duration"):
			typeName = "duration"
		case kind == reflect.TypeFor[resource.QuantityValue]():
			typeName = "quantity"
		case field.Anonymous:
			all = append(all, fieldsOf(kind, prefix)...)

			continue
		case kind.Kind() == reflect.Struct:
			all = append(all, fieldsOf(kind, prefix+name+".")...)

			continue
		}

		all = append(all, candidate{setting{extraConfig, prefix + name}, edgeValues(prefix+name, typeName)})
	}

	return all
}

// hostFields lists the kubelet's settings that Keelson takes only from a HostConfig.
func hostFields() (all []candidate) {
	for _, name := range []string{"resolvConf", "cgroupRoot", "systemCgroups", "kubeletCgroups", "staticPodListURL", "runtimeEndpoint"} {
		all = append(all, candidate{setting{hostConfig, name}, edgeValues(name, "string")})
	}

	return all
}

// flags lists the flags in the output of `kubelet --help`.
func flags(help string) (all []candidate) {
	for _, match := range regexp.MustCompile(`(?m)^ {2,6}(?:-\w, )?--([\w-]+)(?: (\S+))?`).FindAllStringSubmatch(help, -1) {
		name, typeName := match[1], match[2]
		// The help shows no type for a boolean, except for --seccomp-default.
		if typeName == "" || typeName == "RuntimeDefault" {
			typeName = "bool"
		}

		values := edgeValues(name, typeName)
		for i, value := range values {
			values[i] = flagText(name, value)
		}

		all = append(all, candidate{setting{extraArgs, name}, values})
	}

	return all
}

// gates has a value for each feature gate in the output of `kubelet --help`, which reverses its default.
func gates(help string) candidate {
	flipped := candidate{setting: setting{extraConfig, "featureGates"}}

	for _, match := range regexp.MustCompile(`(\w+)=true\|false \(\w+ - default=(\w+)\)`).FindAllStringSubmatch(help, -1) {
		flipped.values = append(flipped.values, object{match[1]: match[2] == "false"})
	}

	return flipped
}

// flagText writes a field's value in the syntax of a flag.
func flagText(flag string, value any) string {
	var parts []string

	switch value := value.(type) {
	case []any:
		for _, item := range value {
			parts = append(parts, fmt.Sprint(item))
		}
	case object:
		separator := "="
		if flag == "eviction-hard" || flag == "eviction-soft" {
			separator = "<"
		}

		for _, key := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, fmt.Sprint(key, separator, value[key]))
		}
	default:
		return fmt.Sprint(value)
	}

	return strings.Join(parts, ",")
}
