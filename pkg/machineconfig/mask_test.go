package machineconfig_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/pkg/machineconfig"
)

func secretConfigs() []string {
	return []string{
		"cluster: {token: hunter2}",
		"cluster: {secret: hunter2, ca: {key: hunter2}, secretboxEncryptionSecret: hunter2}",
		"cluster: {inlineManifests: [{name: a, contents: hunter2}]}",
		"machine: {registries: {config: {a: {auth: {username: a, password: hunter2}}}}}",
		"machine: {files: [{content: hunter2}], env: {A: hunter2}}",
		"machine: {pods: [{spec: {containers: [{command: [hunter2]}]}}]}",
		"{apiVersion: v1alpha1, kind: KubeStaticPodConfig, pod: {a: hunter2}}",
		"{apiVersion: v1alpha1, kind: WireguardConfig, privateKey: hunter2}",
		`{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, staticPodListURL: "ftp://a:hunter2@b/?token=hunter2"}`,
		`{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, staticPodListURL: "https://hunter2:p@hunter2@b/?auth=hunter2"}`,
		"{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, checks: {db: {command: [ping-db, -p, hunter2]}}}",
		kubelet("credentialProviderConfig: {providers: [{args: [hunter2], env: [{name: A, value: hunter2}]}]}"),
		kubelet("extraConfig: {staticPodURLHeader: {Authorization: [hunter2]}}"),
		kubelet("extraArgs: {manifest-url-header: 'A:hunter2', storage_driver_password: hunter2}"),
	}
}

func TestMaskHidesSecretsOnly(t *testing.T) {
	for _, config := range append(secretConfigs(), "args: [--manifest-url-header=A:hunter2]") {
		text, err := machineconfig.Mask([]byte(config))
		require.NoError(t, err)
		assert.NotContains(t, string(text), "hunter2")
		assert.Contains(t, string(text), "***")
	}

	const public = `{labels: {example.com/token: a}, registerWithTaints: [{key: a}], args: [--tls-private-key-file=/a], tlsPrivateKeyFile: /a, maxPods: 1}`

	text, err := machineconfig.Mask([]byte(public))
	require.NoError(t, err)
	assert.YAMLEq(t, public, string(text))
}

func TestProblemsAndExcerptsContainNoSecret(t *testing.T) {
	broken := []string{
		"cluster: {tokn: hunter2}", "cluster:\n  token hunter2", "cluster: {token: *hunter2}", "cluster:\n  token: a: hunter2: b", "cluster: {token: [hunter2]}",
		"{colour: 1, debug: &a hunter2, cluster: {secret: *a}}", "cluster: {token: '${hunter2}'}", "cluster: {token:abcdef.hunter2hunter2hu}",
		"[{op: add, path: /cluster/token, value: hunter2}]", `{"colour": "\/\/\/\/\/\/\/\/", "cluster": {"token": "hunter2"}}`,
		"cluster: {tokn: 4242424242}", "colour: 1 # was hunter2", "colour: # hunter2\n  a: 1", "colour: | # hunter2\n  a", "{colour: 1, debug: # hunter2\n}", "[{op: add, path: /cluster/secret, valeu: hunter2}]", "[{op: add, pth: /a, value: hunter2}]",
		"{colour: 1, machine: {kubelet: {extraArgs: {manifest-url-header=A: Bearer hunter2}}}}",
		"cluster: {token: 4242424242, colour: 1}", "cluster: {controlPlane: {endpoint: 'a:hunter2@b'}}",
		"colour: 1\t# was hunter2", "cluster: {ca: 4242424242}", `{"cluster":{"token":"a" "hunter2":1}`, "token:\u00a0hunter2: ]",
	}
	for _, config := range secretConfigs() {
		if !strings.HasPrefix(config, "{") {
			broken = append(broken, "{colour: 1, "+config+"}", "{"+config+" ]")
		}
	}

	for _, config := range broken {
		_, problems := load("", config)
		require.Error(t, problems.Err(), config)

		shown := problems.Err().Error() + strings.Join(problems.Excerpts(layers("", config), false), "\n")
		assert.NotContains(t, shown, "hunter2", config)
		assert.NotContains(t, shown, "4242", config)
		assert.Contains(t, config, problems.Excerpts(layers("", config), true)[0])
	}
}

func TestAnAddressWithAPrefixIsNotMasked(t *testing.T) {
	const value = `"mailto:ops@example.com"`

	assert.EqualValues(t, value, machineconfig.MaskValue(value, "machine", "nodeAnnotations", "contact"))
}
