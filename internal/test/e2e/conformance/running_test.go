//go:build e2e

package conformance

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// TestTablesAgree compares the effective values from Explain with those that a running kubelet reports.
func TestTablesAgree(t *testing.T) {
	eachKubelet(t, func(t *testing.T, version, binary string) {
		h := startHost(t, binary)
		in := setting{}.inputs(t, version)
		in.Config.SkipNodeRegistration = true

		spec, findings := kubelet.Build(in)
		require.Empty(t, findings)

		spec.Args = append(spec.Args, "--anonymous-auth=true")

		var configz, metrics string

		require.NoError(t, start(t, h, spec, func() { configz, metrics = get(t, h, "/configz"), get(t, h, "/metrics") }))

		assertFieldsAgree(t, in, configz)

		// The metric was added in 1.26.
		if !strings.HasPrefix(version, "1.25.") {
			assertGatesAgree(t, version, metrics)
		}
	})
}

func assertFieldsAgree(t *testing.T, in kubelet.Inputs, configz string) {
	var running struct{ KubeletConfig map[string]any }

	require.NoError(t, json.Unmarshal([]byte(configz), &running))

	compared := 0

	for field, actual := range running.KubeletConfig {
		explanation, err := kubelet.Explain(in, field)
		require.NoError(t, err)

		// The kubelet fills zeros into sections, and its own serving pair into two fields.
		if _, nested := actual.(map[string]any); nested && field != "evictionHard" || strings.HasSuffix(field, "File") {
			continue
		}

		if len(explanation.Sources) == 0 {
			assert.Contains(t, []any{false, "", "0s", 0.0}, actual, "%s has a default that the tables lack", field)

			continue
		}

		var expected any

		require.NoError(t, explanation.Sources[0].Value.Decode(&expected))

		if number, ok := expected.(json.Number); ok {
			expected, _ = number.Float64()
		}

		assert.Equal(t, expected, actual, field)

		compared++
	}

	assert.Greater(t, compared, 60)
}

func assertGatesAgree(t *testing.T, version, metrics string) {
	gates := regexp.MustCompile(`kubernetes_feature_enabled\{name="(\w+)",stage="\w*"\} (\d)`).FindAllStringSubmatch(metrics, -1)
	require.Greater(t, len(gates), 100)

	for _, match := range gates {
		name, on := match[1], match[2] == "1"

		in := setting{Config: map[string]any{"featureGates": map[string]any{name: on}}}.inputs(t, version)
		_, findings := kubelet.Build(in)
		assert.Empty(t, findings, name)

		explanation, err := kubelet.Explain(in, "featureGates."+name)
		require.NoError(t, err)

		for _, source := range explanation.Sources {
			assert.Equal(t, strconv.FormatBool(on), string(source.Value), "%s, from %s", name, source.Reason)
		}
	}
}

func get(t *testing.T, h *sandbox.Host, path string) string {
	transport := &http.Transport{DialContext: h.Dial, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	defer transport.CloseIdleConnections()

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://127.0.0.1:10250"+path, nil)
	require.NoError(t, err)

	response, err := (&http.Client{Transport: transport, Timeout: 20 * time.Second}).Do(request)
	require.NoError(t, err)

	defer func() { _ = response.Body.Close() }()

	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)

	return string(body)
}
