package kubelet_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// TestMessages records the messages for the most common mistakes.
func TestMessages(t *testing.T) {
	var out strings.Builder

	for _, tc := range []struct {
		name  string
		edits []edit
	}{
		{"misspelled keys", []edit{config(`{"MaxPods":50,"logging":{"verbocity":2},"eviction-hard":{}}`), arg("max-podz", "1")}},
		{"misplaced keys", []edit{arg("nodeIP", "x"), arg("maxPods", "5"), arg("shutdown-grace-period", "1m"), arg("--v", "2"), arg("v=2", "")}},
		{"two spellings", []edit{arg("max_pods", "1"), arg("max-pods", "2")}},
		{"wrong types", []edit{config(`{"maxPods":"50","syncFrequency":60,"clusterDNS":"10.0.0.1","failSwapOn":"true"}`), arg("v", "a\x00")}},
		{"not a map", []edit{config(`[1]`)}},
		{"protected settings, all at once", []edit{config(`{"resolvConf":"","port":1}`), arg("anonymous-auth", "true"), arg("config", "/x")}},
		{"removed flags", []edit{version("1.35.0"), arg("pod-infra-container-image", "pause"), arg("log-file", "/log"), arg("container-runtime", "remote")}},
		{"a flag overrides a field", []edit{config(`{"maxPods":200}`), arg("max-pods", "64")}},
		{"one eviction threshold", []edit{config(`{"evictionHard":{"memory.available":"750Mi"}}`)}},
		{"a critical period above the default total", []edit{config(`{"shutdownGracePeriodCriticalPods":"1m"}`)}},
		{"a threshold against a default", []edit{config(`{"imageGCHighThresholdPercent":70}`)}},
		{"memory that does not add up", []edit{config(`{"memoryManagerPolicy":"Static","reservedMemory":[{"limits":{"memory":"1Gi"}}]}`)}},
		{"memory that depends on the host", []edit{config(`{"memoryManagerPolicy":"Static","reservedMemory":[{"limits":{"memory":"1Gi"}}],
			"mergeDefaultEvictionSettings":true,"evictionHard":{"memory.available":"5%"}}`)}},
		{"labels and taints", []edit{
			labels(map[string]string{"node-role.kubernetes.io/storage": "", "a\nb": "c"}), taints(k8s.Taint{Key: "pool", Effect: "noschedule"}),
		}},
		{"another cgroup driver", []edit{everything, config(`{"cgroupDriver":"cgroupfs"}`)}},
		{"the host's settings", []edit{func(in *kubelet.Inputs) {
			in.Profile.SystemCgroups, in.Profile.CgroupRoot, in.Config.ClusterDNS = "/system", "", []string{"dns"}
		}}},
		{"dual stack on an old kubelet", []edit{version("1.27.0"), externalCloud, dualStack}},
		{"a provider", []edit{providers(`{"providers":[{"name":"a b","matchImage":["x"],"apiVersion":"v1"}]}`)}},
		{"gates of a release with binary data", []edit{config(`{"featureGates":{"MemoryQOS":true,"NodeSwap":false,"SeccompDefault":true}}`)}},
		{"gates between releases with binary data", []edit{version("1.27.0"), config(`{"featureGates":{"EphemeralContainers":true}}`)}},
		{"gates after the last release with binary data", []edit{version(""), config(`{"featureGates":{"Fresh":true,"NodeSwap":true,"ImageVolume":true,"KubeletPSI":false}}`)}},
		{"gates after the tables", []edit{version("1.38.0"), config(`{"featureGates":{"NodeSwap":true,"PodsAPI":false}}`)}},
		{"gates that depend on others", []edit{version("1.37.0"), config(`{"featureGates":{"GracefulNodeShutdown":false,"WorkloadWithJob":true}}`)}},
		{"a newer gate in a later patch with no binary data", []edit{version("1.35.4"), config(`{"featureGates":{"PodsAPI":true}}`)}},
		{"a newer gate in a later patch", []edit{version("1.31.14"), config(`{"featureGates":{"PodLevelResources":true}}`)}},
		{"a kubelet newer than the tables", []edit{version("1.38.0"), config(`{"teleport":true,"maxPods":-1}`), arg("warp", "9")}},
		{"a kubelet older than the tables", []edit{version("1.24.3")}},
	} {
		_, findings := kubelet.Build(worker(tc.edits...))
		require.NotEmpty(t, findings, tc.name)

		fmt.Fprintf(&out, "# %s\n", tc.name)

		for _, f := range findings {
			if one := (kubelet.Findings{f}); f.Warning {
				fmt.Fprintf(&out, "warning[%s] %s\n", f.Code, one.Warnings()[0])
			} else {
				fmt.Fprintf(&out, "error[%s] %s\n", f.Code, one.Err())
			}
		}
	}

	golden(t, "messages.txt", out.String())
}

func TestErrAndWarnings(t *testing.T) {
	findings := kubelet.Findings{
		{Path: []string{"a", "b"}, Message: "bad", Hint: "fix it"},
		{Warning: true, Path: []string{"c"}, Message: "odd"},
		{Message: "worse"},
	}

	require.EqualError(t, findings.Err(), "a.b: bad; fix it\nworse")
	assert.Equal(t, []string{"c: odd"}, findings.Warnings())
	assert.NoError(t, findings[1:2].Err())
}

func TestFindingsContainNoSecrets(t *testing.T) {
	_, findings := kubelet.Build(worker(
		config(`{"staticPodURL":"https://u:hunter2@x","staticPodURLHeader":{"A":"hunter2","B":["hunter2"]},
			"tracing":{"endpoint":"https://u:hunter2@x"},"clusterDNS":["https://u:hunter2@x"]}`),
		arg("manifest-url", "https://u:hunter2@x"), arg("manifest-url-header", "hunter2"), arg("storage-driver-password", "hunter2\x00"),
		providers(`{"providers":[{"args":"hunter2","env":["A=hunter2",{"value":["hunter2"]}],"matchImages":["u:hunter2@x:y"]}]}`),
		func(in *kubelet.Inputs) { in.Profile.StaticPodListURL = "https://u:hunter2@y" },
	))

	assert.Greater(t, len(findings), 10)
	assert.NotContains(t, fmt.Sprint(findings), "hunter2")
}

func TestQuotedValuesContainNoCredentials(t *testing.T) {
	for _, value := range []string{"me:hunter2@host", ":hunter2@host", "me:/hunter2@host", `me:hunter2 "x@host`, "https://hunter2@a@host"} {
		_, findings := kubelet.Build(worker(config(encode(t, map[string]string{"address": value}))))
		require.ErrorContains(t, findings.Err(), `***@host" is not an IP address`)
		assert.NotContains(t, findings.Err().Error(), "hunter2")
	}
}

func TestEveryCodeIsDocumented(t *testing.T) {
	docs, err := os.ReadFile("../../docs/kubelet.md")
	require.NoError(t, err)

	for file, pattern := range map[string]string{
		"../internal/report/codes.go":             `= "([a-z-]+)"`,
		"../../internal/kubeletconfig/vet/vet.go": `Code\w+ += "([a-z-]+)"`,
		"cost.go": `\{"([a-z-]+)", (?:t\.|choose)`,
	} {
		source, err := os.ReadFile(file)
		require.NoError(t, err)

		codes := regexp.MustCompile(pattern).FindAllSubmatch(source, -1)
		require.NotEmpty(t, codes, file)

		for _, code := range codes {
			assert.True(t, strings.Contains(string(docs), "| `"+string(code[1])+"` |"), "docs/kubelet.md lacks %s", code[1])
		}
	}
}

func FuzzBuild(f *testing.F) {
	f.Add(`{"kubeReserved":{"cpu":"1e999999999"},"reservedSystemCPUs":"0-2000000000"}`, "v", "2", uint8(34))
	f.Add(`{"logging":5,"featureGates":[],"authentication":{"webhook":1},"registerWithTaints":[1,{"key":{}}]}`, "node-labels", "a", uint8(25))
	f.Add(`{"providers":[1,{"tokenAttributes":2}],"evictionHard":3,"mergeDefaultEvictionSettings":true}`, "register-with-taints", ":", uint8(29))
	f.Add(`{"memoryManagerPolicy":"Static","reservedMemory":[null,{"limits":{"memory":1e400}}]}`, "address", "", uint8(40))

	base, _ := kubelet.Build(worker())

	f.Fuzz(func(t *testing.T, doc, key, value string, minor uint8) {
		in := worker(everything, config(doc), providers(doc), arg(key, value), version(fmt.Sprintf("1.%d.0", minor)))

		spec, findings := kubelet.Build(in)
		again, same := kubelet.Build(in)
		require.Equal(t, spec, again)
		require.Equal(t, findings, same)
		require.NotEmpty(t, spec.Config)

		for _, arg := range spec.Args {
			require.Regexp(t, `^--[a-z][a-z0-9-]*=`, arg)
		}

		changes, _ := kubelet.Diff(base, spec)
		require.NotEmpty(t, changes)

		for _, key := range []string{key, value, "logging", "featureGates", "evictionHard.memory.available", "registerWithTaints"} {
			_, _ = kubelet.Explain(in, key)
		}
	})
}

func TestFindingsAreLimitedForEachCode(t *testing.T) {
	many := map[string]string{}
	for i := range 6000 {
		many[fmt.Sprint("bad key ", i)] = "a"
	}

	_, findings := kubelet.Build(worker(labels(many), config(`{"maxPodz":1}`)))
	assert.Len(t, findings, 5001)
	assert.ErrorContains(t, findings.Err(), "maxPodz")
}

func TestMoreFlagsThanAKubeletHasAreRefusedTogether(t *testing.T) {
	edits := []edit{version("1.90.0")} // for which an unknown flag is only a warning
	for i := range 3000 {
		edits = append(edits, arg(fmt.Sprint("flag", i), "a"))
	}

	_, findings := kubelet.Build(worker(edits...))
	require.ErrorContains(t, findings.Err(), "extraArgs: has more than 1000 flags")
	assert.Less(t, len(findings), 1010)
}

func TestTheLimitOnFindingsAddsNoError(t *testing.T) {
	unknown, restricted := map[string]int{}, map[string]string{}
	for i := range 5001 {
		unknown[fmt.Sprint("new", i)], restricted[fmt.Sprint("kubernetes.io/bad key ", i)] = 1, "a"
	}

	// For a kubelet newer than the rules, an unknown key is only a warning.
	_, findings := kubelet.Build(worker(version("1.90.0"), config(encode(t, unknown)), providers(`{"new":1,"providers":[
		{"name":"a","apiVersion":"credentialprovider.kubelet.k8s.io/v1","matchImages":["a.example"],"defaultCacheDuration":"1m"}]}`)))
	require.NoError(t, findings.Err())

	_, findings = kubelet.Build(worker(labels(restricted)))
	assert.Equal(t, 5000, len(findings), "an invalid label gets no second finding")
}
