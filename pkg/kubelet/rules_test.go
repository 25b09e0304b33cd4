package kubelet_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
	"github.com/keelson-project/keelson/resources/k8s"
)

// ruleCase is an item of testdata/rules. internal/test/e2e/conformance runs the same cases with real kubelets.
type ruleCase struct {
	Want      string
	Config    map[string]any
	Providers map[string]any
	Args      map[string]any
	Labels    map[string]string
	Taints    []k8s.Taint
}

func (c ruleCase) edits(t *testing.T) []edit {
	edits := []edit{labels(c.Labels), taints(c.Taints...), config(encode(t, c.Config)), providers(encode(t, c.Providers))}

	for key, value := range c.Args {
		list, ok := value.([]any)
		if !ok {
			list = []any{value}
		}

		values := make([]string, len(list))
		for i, item := range list {
			values[i] = fmt.Sprint(item)
		}

		edits = append(edits, arg(key, values...))
	}

	return edits
}

func (c ruleCase) wantIn(minor int) string {
	var want string

	for term := range strings.FieldsSeq(c.Want) {
		if from, codes, ok := strings.Cut(term, ":"); !ok {
			want = term
		} else if from <= strconv.Itoa(minor) {
			want = codes
		}
	}

	return want
}

func codesOf(findings kubelet.Findings) string {
	var codes []string

	for _, line := range summary(findings) {
		if code, _, _ := strings.Cut(line, " "); code != "~unverified" {
			codes = append(codes, code)
		}
	}

	if slices.Sort(codes); codes == nil {
		return "ok"
	}

	return strings.Join(slices.Compact(codes), "+")
}

func TestRules(t *testing.T) {
	for _, file := range []string{"checked.yaml", "started.yaml"} {
		text, err := os.ReadFile("testdata/rules/" + file)
		require.NoError(t, err)

		var cases []ruleCase

		require.NoError(t, yaml.Unmarshal(text, &cases))
		require.NotEmpty(t, cases)

		for _, c := range cases {
			for minor := release.Oldest; minor <= release.Newest; minor++ {
				_, findings := kubelet.Build(worker(append(c.edits(t), version(fmt.Sprintf("1.%d.0", minor)))...))
				assert.Equal(t, c.wantIn(minor), codesOf(findings), "1.%d: %+v\n%v", minor, c, findings)

				for _, f := range findings {
					assert.True(t, c.has(f.Path), "1.%d: %+v does not set %v", minor, c, f)
				}
			}
		}
	}
}

// has reports whether a path leads to something that the case sets.
func (c ruleCase) has(path []string) bool {
	labels, taints := map[string]any{}, map[string]any{}
	for key := range c.Labels {
		labels[key] = true
	}

	for _, taint := range c.Taints {
		taints[taint.Key] = true
	}

	var at any = map[string]any{"machine": map[string]any{
		"nodeLabels": labels, "nodeTaints": taints,
		"kubelet": map[string]any{"extraConfig": c.Config, "extraArgs": c.Args, "credentialProviderConfig": c.Providers},
	}}

	for _, key := range path {
		switch node := at.(type) {
		case map[string]any:
			at = node[key]
		case []any:
			i, _ := strconv.Atoi(key)
			at = node[i]
		default:
			return false
		}
	}

	return at != nil && (len(path) > 3 || len(path) == 3 && path[2] != "extraConfig")
}
