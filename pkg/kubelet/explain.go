package kubelet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/internal/spell"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Explanation says where a setting's value comes from.
type Explanation struct {
	// Key is the dotted config field, or the flag with its dashes.
	Key string
	// Sources starts with the one in force, followed by those that it overrides or merges.
	// It is empty if nothing sets the key and no default is known.
	Sources []Source
}

// Source is one origin of a setting.
type Source struct {
	// Value is JSON, with any secret in the clear. It is null where a map was replaced by
	// one without the key.
	Value k8s.Document
	// Path is the machine config key that set the value or that it follows from, or nil.
	Path []string
	// Reason names the origin for a reader, such as "extraArgs" or "the kubelet's default".
	Reason string
}

const (
	reasonKubelet = "the kubelet's default"
	reasonMerged  = "merged from the sources below"
)

// Explain traces a config field ("maxPods", "evictionHard.memory.available") or a flag
// ("--max-pods", "max-pods"). A flag and the field that it sets have the same sources.
func Explain(in Inputs, key string) (Explanation, error) {
	e := explainer{final: build(in), user: newBuilder(in)}

	if field, entry, ok := splitField(key); ok {
		return Explanation{Key: key, Sources: sourcesOf(e.field(field, entry))}, nil
	}

	name := flagName(strings.TrimLeft(key, "-"))
	if _, _, known := release.Lifetime(release.Flag, name); !known && e.final.Flags[name].Values == nil {
		return Explanation{}, e.unknown(key)
	}

	if field := setting.FieldOf(name); field != "" {
		return Explanation{Key: "--" + name, Sources: sourcesOf(e.field(field, ""))}, nil
	}

	return Explanation{Key: "--" + name, Sources: sourcesOf(e.flag(name))}, nil
}

// explainer compares the finished settings with the user's own.
type explainer struct {
	final, user *builder
}

// splitField parts a key into a config field and, where that is a map, one of its keys.
func splitField(key string) (field, entry string, ok bool) {
	if shape.Config().Field(key) != nil {
		return key, "", true
	}

	// All maps are at the top, and their keys may hold dots.
	field, entry, _ = strings.Cut(key, ".")
	s := shape.Config().Field(field)

	return field, entry, s != nil && s.Kind == shape.Map && entry != ""
}

func (e explainer) unknown(key string) error {
	known := shape.Config().Dotted()
	for _, name := range e.final.Release.Names(release.Flag) {
		known = append(known, "--"+name, name)
	}

	if closest, ok := spell.Closest(key, known); ok {
		return fmt.Errorf("the kubelet has no field or flag %q; did you mean %q?", key, closest)
	}

	return fmt.Errorf("the kubelet has no field or flag %q; name a field such as maxPods, or a flag such as --node-ip", key)
}

func (e explainer) flag(name string) []offer {
	offers := slices.Concat(from(e.user.Flag(name), "extraArgs"), e.offers("--"+name))

	if name == "node-labels" && len(offers) > 1 {
		return append([]offer{{value: e.final.Flag(name).Raw, reason: reasonMerged}}, offers...)
	}

	return offers
}

func (e explainer) field(field, entry string) []offer {
	switch {
	case shape.Config().Field(field).Kind == shape.Section:
		return e.section(field)
	case field == "featureGates":
		return e.gates(entry)
	case entry != "":
		return e.entry(field, entry)
	}

	offers := e.layers(field)

	if field == "registerWithTaints" && len(e.offers(field)) > 0 && len(offers) > 1 {
		return append([]offer{{value: e.final.Get(field).Raw, reason: reasonMerged}}, offers...)
	}

	return offers
}

// layers returns every value for a field, the strongest first.
func (e explainer) layers(field string) []offer {
	var flag []offer

	// A protected flag that repeats the agent's value has been dropped.
	if name := setting.FlagOf(field); e.final.Flags[name].Values != nil {
		flag = e.flag(name)
	}

	written, standard := e.user.Written(field), e.kubeletDefault(field)
	top, _, _ := strings.Cut(field, ".")

	switch {
	case protectedFields()[top] != "":
		return slices.Concat(flag, e.offers(field), from(written, "extraConfig, where it changes nothing"), standard)
	case !e.final.Release.HasField(field):
		return slices.Concat(flag, from(written, "extraConfig, but too new for kubelet "+e.final.Release.String()))
	case e.user.InFile(field).Raw == nil || emptyMeansUnset(field) && setting.IsZero(written):
		return slices.Concat(flag, e.offers(field), standard, from(written, "extraConfig, where zero counts as unset"))
	default:
		return slices.Concat(flag, from(written, "extraConfig"), e.offers(field), standard)
	}
}

func (e explainer) kubeletDefault(field string) []offer {
	if v := e.final.InFile("nodeStatusUpdateFrequency"); field == "nodeStatusReportFrequency" && v.Set() {
		return from(v, reasonKubelet+", which follows nodeStatusUpdateFrequency")
	}

	return from(setting.Value{Raw: e.final.Release.Default(field)}, reasonKubelet)
}

// entry traces one key of a map. The strongest map replaces the others whole.
func (e explainer) entry(field, key string) []offer {
	var offers []offer

	merged := field == "evictionHard" && e.final.HardThreshold(key).Set()

	for i, o := range e.layers(field) {
		entries, _ := o.value.(map[string]any)

		switch o.value = entries[key]; {
		case o.value != nil && slices.Equal(o.path, report.Kubelet("extraConfig", field)):
			o.path = append(slices.Clone(o.path), key)
		case o.value == nil && (i > 0 || merged):
			continue
		case o.value == nil:
			o.reason += ", whose " + field + " lacks this key"
		}

		offers = append(offers, o)
	}

	if len(offers) == 1 && offers[0].value == nil {
		return nil
	}

	return offers
}

// gates traces one feature gate, or all that are set. Each source adds to the others.
func (e explainer) gates(name string) []offer {
	flag, file := e.user.Flag("feature-gates"), e.user.Written("featureGates")

	if name == "" {
		all := map[string]any{}

		for _, gates := range []setting.Value{e.final.Written("featureGates"), flag} {
			for gate, v := range gates.Entries() {
				all[gate] = v.Raw
			}
		}

		offers := slices.Concat(from(flag, "extraArgs"), from(file, "extraConfig"))
		if len(all) == 0 || len(offers) == 1 && document(offers[0].value) == document(all) {
			return offers
		}

		return append([]offer{{value: all, reason: "merged from each gate's own sources"}}, offers...)
	}

	offers := slices.Concat(from(flag.Key(name), "extraArgs"), from(file.Key(name), "extraConfig"), e.offers("featureGates."+name))

	fact := e.final.Release.Find(release.Gate, name)
	if state := fact.Gate(); fact.Exact && (state.On || state.Off) {
		if all := e.final.GateGroup(state); all.Set() {
			offers = append(offers, from(all, "the switch for all "+state.Stage+" gates")...)
		}

		offers = append(offers, offer{value: state.On, reason: reasonKubelet})
	}

	return offers
}

func (e explainer) section(field string) []offer {
	values := map[string]any{}

	for _, name := range shape.Config().Field(field).Names() {
		if offers := e.field(field+"."+name, ""); len(offers) > 0 {
			values[name] = offers[0].value
		}
	}

	if len(values) == 0 {
		return nil
	}

	return []offer{{value: values, reason: "merged from each field's own sources"}}
}

func (e explainer) offers(key string) []offer {
	return slices.DeleteFunc(slices.Clone(e.final.offers), func(o offer) bool { return o.key != key })
}

// from returns v as a list of one offer, or of none if it is absent.
func from(v setting.Value, reason string) []offer {
	if v.Raw == nil {
		return nil
	}

	return []offer{{value: v.Raw, path: v.Path, reason: reason}}
}

func sourcesOf(offers []offer) []Source {
	var sources []Source
	for _, o := range offers {
		sources = append(sources, Source{Value: document(o.value), Path: o.path, Reason: o.reason})
	}

	return sources
}
