package setting

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	cliflag "k8s.io/component-base/cli/flag"
	netutils "k8s.io/utils/net"

	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
)

// syntax is how one type of flag is read.
type syntax struct {
	// wanted completes "must be ...".
	wanted string
	parse  func(text string) (any, bool)
}

// Parse reads a given flag as the kubelet would. The error never holds the value.
func (s Settings) Parse(name string) (any, error) {
	form, ok := syntaxes()["--"+name]
	if !ok {
		form = syntaxes()[s.Release.Find(release.Flag, name).Text]
	}

	if form.parse == nil {
		form = syntaxes()["string"]
	}

	var result any

	for _, text := range s.Flags[name].Values {
		if strings.ContainsRune(text, 0) {
			return nil, errors.New("must not contain a NUL character")
		}

		value, ok := form.parse(text)
		if !ok {
			return nil, fmt.Errorf("must be %s", form.wanted)
		}

		if name == "register-with-taints" {
			result = nil
		}

		result = accumulate(result, value)
	}

	return result, nil
}

// accumulate gives a repeated flag its meaning: lists and maps grow, and anything else is replaced.
func accumulate(earlier, later any) any {
	switch earlier := earlier.(type) {
	case []any:
		items, _ := later.([]any)

		return append(earlier, items...)
	case map[string]any:
		entries, _ := later.(map[string]any)
		maps.Copy(earlier, entries)

		return earlier
	default:
		return later
	}
}

// syntaxes is keyed by the types that `kubelet --help` shows, and by flag where that type misleads.
var syntaxes = sync.OnceValue(func() map[string]syntax {
	thresholds := syntax{"a list such as memory.available<100Mi,nodefs.available<10%", parseThresholds}
	options := syntax{"one name=value; repeat the flag for more", pairs(cliflag.NewMapStringStringNoSplit)}

	return map[string]syntax{
		"string":          {"a string", func(text string) (any, bool) { return text, true }},
		"bool":            {string(shape.Boolean), parseBool},
		"int":             {string(shape.Integer), integer(64)},
		"int32":           {"a whole number that fits 32 bits", integer(32)},
		"uint":            {"a whole number, 0 or more", unsigned(0, 63)},
		"Level":           {"a whole number, 0 or more", unsigned(10, 31)},
		"duration":        {string(shape.Duration), parseDuration},
		"quantity":        {string(shape.Quantity), parseQuantity},
		"ip":              {"an IP address", parseIP},
		"strings":         {"a list such as a,b", parseList},
		"mapStringString": {"a list such as a=1,b=2", pairs(cliflag.NewMapStringString)},
		"mapStringBool":   {"a list such as A=true,B=false", parseSwitches},
		"pattern=N,...":   {"a list such as kubelet*=4,server=2", parseVModule},
		"[]v1.Taint":      {"a list such as key=value:NoSchedule,key:NoExecute", parseTaints},
		"reserved-memory": {"a list such as 0:memory=1Gi,hugepages-1Gi=2Gi;1:memory=1Gi", parseReservedMemory},
		"severity":        {"INFO, WARNING, ERROR, FATAL or a number", matching(`(?i)^(info|warning|error|fatal|[-+]?\d+)$`)},
		"traceLocation":   {"a place such as file.go:12", matching(`^([^:]*\.[^:]*:0*[1-9]\d*)?$`)},

		"--manifest-url-header":             {"a list such as Name:value,Other:value", parseHeaders},
		"--node-labels":                     {"a list such as a=1,b=2", parseLabels},
		"--eviction-hard":                   thresholds,
		"--eviction-soft":                   thresholds,
		"--cpu-manager-policy-options":      options,
		"--topology-manager-policy-options": options,
	}
})

func number(n int64) json.Number { return json.Number(strconv.FormatInt(n, 10)) }

func integer(bits int) func(string) (any, bool) {
	return func(text string) (any, bool) {
		n, err := strconv.ParseInt(text, 0, bits)

		return number(n), err == nil
	}
}

func unsigned(base, bits int) func(string) (any, bool) {
	return func(text string) (any, bool) {
		n, err := strconv.ParseUint(text, base, bits)

		return json.Number(strconv.FormatUint(n, 10)), err == nil
	}
}

func matching(pattern string) func(string) (any, bool) {
	return func(text string) (any, bool) { return text, regexp.MustCompile(pattern).MatchString(text) }
}

func parseBool(text string) (any, bool) {
	truth, err := strconv.ParseBool(text)

	return truth, err == nil
}

func parseDuration(text string) (any, bool) {
	_, err := time.ParseDuration(text)

	return text, err == nil
}

func parseQuantity(text string) (any, bool) {
	_, ok := shape.ParseQuantity(text)

	return text, ok
}

// ParseIP reads an address as the kubelet does, leading zeros and all. It returns nil for any other text.
func ParseIP(text string) net.IP { return netutils.ParseIPSloppy(text) }

func parseIP(text string) (any, bool) {
	// The kubelet takes an empty address as none given.
	if text == "" {
		return nil, true
	}

	return text, ParseIP(text) != nil
}

// List returns items in the form that JSON decodes to.
func List[T any](items []T) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = item
	}

	return list
}

func tree[T any](entries map[string]T) map[string]any {
	result := make(map[string]any, len(entries))
	for key, value := range entries {
		result[key] = value
	}

	return result
}

func parseList(text string) (any, bool) {
	items, err := csv.NewReader(strings.NewReader(text)).Read()

	return List(items), err == nil || text == ""
}

func pairs(parser func(*map[string]string) *cliflag.MapStringString) func(string) (any, bool) {
	return func(text string) (any, bool) {
		var entries map[string]string

		err := parser(&entries).Set(text)

		return tree(entries), err == nil
	}
}

func parseThresholds(text string) (any, bool) {
	var entries map[string]string

	err := cliflag.NewLangleSeparatedMapStringString(&entries).Set(text)

	return tree(entries), err == nil
}

// parseLabels takes a key alone for an empty value.
func parseLabels(text string) (any, bool) {
	labels := cliflag.ConfigurationMap{}
	err := labels.Set(text)

	return tree(labels), err == nil
}

func parseSwitches(text string) (any, bool) {
	var entries map[string]bool

	err := cliflag.NewMapStringBool(&entries).Set(text)

	return tree(entries), err == nil
}

func parseHeaders(text string) (any, bool) {
	var headers map[string][]string

	err := cliflag.NewColonSeparatedMultimapStringString(&headers).Set(text)

	entries := map[string]any{}
	for name, values := range headers {
		entries[name] = List(values)
	}

	return entries, err == nil
}

func parseVModule(text string) (any, bool) {
	items := []any{}

	for item := range strings.SplitSeq(text, ",") {
		if item == "" {
			continue
		}

		pattern, level, _ := strings.Cut(item, "=")

		verbosity, ok := unsigned(10, 31)(level)
		if !ok || pattern == "" {
			return nil, false
		}

		items = append(items, map[string]any{"filePattern": pattern, "verbosity": verbosity})
	}

	return items, true
}

func parseTaints(text string) (any, bool) {
	taints := []any{}
	if text == "" {
		return taints, true
	}

	for item := range strings.SplitSeq(text, ",") {
		// The kubelet shares kubectl's parser, in which a final dash asks for removal.
		if strings.HasSuffix(item, "-") {
			continue
		}

		pair, effect, _ := strings.Cut(item, ":")
		key, value, _ := strings.Cut(pair, "=")

		if effect == "" {
			return nil, false
		}

		taints = append(taints, Taint(key, value, effect))
	}

	return taints, true
}

// Taint returns an item of registerWithTaints.
func Taint(key, value, effect string) map[string]any {
	taint := map[string]any{"key": key, "effect": effect}
	if value != "" {
		taint["value"] = value
	}

	return taint
}

func parseReservedMemory(text string) (any, bool) {
	reservations := []any{}
	if text == "" {
		return reservations, true
	}

	for item := range strings.SplitSeq(text, ";") {
		node, amounts, _ := strings.Cut(item, ":")
		limits := map[string]any{}

		id, err := strconv.ParseInt(node, 10, 32)
		if err != nil {
			return nil, false
		}

		for limit := range strings.SplitSeq(amounts, ",") {
			name, amount, _ := strings.Cut(limit, "=")
			if _, ok := shape.ParseQuantity(amount); !ok {
				return nil, false
			}

			limits[name] = amount
		}

		reservations = append(reservations, map[string]any{"numaNode": number(id), "limits": limits})
	}

	return reservations, true
}
