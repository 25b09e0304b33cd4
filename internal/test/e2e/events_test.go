//go:build linux && e2e

package e2e_test

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
)

func TestEventsAndSupportBundles(t *testing.T) {
	t.Parallel()

	n := listeningNode(t)
	n.sh("mkdir -p /var/lib/keelson; mount -t tmpfs -o size=200m state /var/lib/keelson")

	secrets := plantSecrets(n)
	makeEvents(n)

	t.Log("The search finds each secret in the node's own files, but none in the timeline")
	assert.Equal(t, secrets, n.found(secrets, "/etc/keelson /etc/default /var/lib/keelson/revisions /var/lib/keelson/logs /tmp/refused"))
	assert.Empty(t, n.found(secrets, "/var/lib/keelson/events.jsonl"))
	assert.Subset(t, n.found(secrets, "/var/lib/keelson/logs"), []string{"planted-arg", "planted-old", "planted-fetched"})

	// bundle checks a bundle for secrets, and returns its index.
	bundle := func(name, flags string, want map[string]string) string {
		n.sh("keelson support --output /tmp/%s.tar.gz %s; mkdir /tmp/%[1]s; tar -xzf /tmp/%[1]s.tar.gz -C /tmp/%[1]s --strip-components 1", name, flags)
		assert.Empty(t, n.found(secrets, "/tmp/"+name), n.sh("grep -rE -m 3 'planted-' /tmp/%s || true", name))

		for file, text := range want {
			assert.Regexp(t, text, n.sh("cat /tmp/%s/%s", name, file), "%s of %s", file, name)
		}

		return n.sh("cat /tmp/%s/index.txt", name)
	}
	always := map[string]string{
		"events.txt": "ConfigRolledBack", "history.txt": `2 +rolled-back .* root +patch`, "doctor.txt": "runtime-socket", "versions.txt": "keelson",
		"config-active.yaml": `token: '?\*\*\*`, "kubelet.log": `credential provider plugin \[left out`,
	}

	t.Log("With the daemon up, only the config that cannot be parsed is missing")

	index := bundle("up", "", always)
	assert.Equal(t, 1, strings.Count(index, "not collected")+strings.Count(index, "incomplete"), index)
	assert.Regexp(t, `config-directory.yaml .*\n +not collected: an invalid config .*\n.*z.yaml`, index)
	assert.Equal(t, "600", n.sh("stat -c %%a /tmp/up.tar.gz"))
	assert.Contains(t, n.sh("! script -qec 'keelson support --output -' /dev/null"), "cannot be written to a terminal")
	n.sh("grep -q 'type: KubeletSpecs' /tmp/up/resources.yaml; grep -q 'started the kubelet' /tmp/up/keelsond.log; grep -q '^Kubelet ' /tmp/up/status.txt")

	t.Log("From another machine, after a restart has made the daemon forget the old revision's secrets")
	bundle("remote", "--client-config /tmp/admin.yaml", always)
	n.sh("test ! -e /tmp/remote/keelsond.log -a ! -e /tmp/remote/config-directory.yaml")
	bundle("operator", "--client-config /tmp/operator.yaml", map[string]string{"kubelet.log": always["kubelet.log"]})

	t.Log("With the daemon and containerd both hung")
	n.sh("rm /etc/keelson/patches/z.yaml; systemctl kill --kill-who=main --signal=STOP %s containerd", rig.Unit)

	always["config-directory.yaml"], always["keelsond.log"] = always["config-active.yaml"], "started the kubelet"
	delete(always, "doctor.txt") // it needs the default timeout
	assert.Contains(t, bundle("hung", "--timeout 5s", always), "The agent could not be asked")

	t.Log("With the daemon down, and its directory named in /etc/default/keelson")
	n.sh("systemctl kill --kill-who=main --signal=CONT containerd")
	n.killAgent()
	n.sh(`mv /etc/keelson /etc/moved; echo 'KEELSOND_FLAGS="--config-dir /etc/moved"' >> /etc/default/keelson`)

	always["doctor.txt"] = "(?s)config in /etc/moved.*runtime-socket"
	assert.Contains(t, bundle("down", "", always), "keelsond is not running")
}

// plantSecrets joins the node, with secrets in its active revision, in one that was rolled back and in a refused patch.
func plantSecrets(n *node) []string {
	// The provider prints what it is given, also encoded, and a credential that no config has.
	n.must(n.WriteFile("/usr/local/lib/kubelet/credentialproviders/mine",
		[]byte("#!/bin/sh\n{ echo \"$1 $TOKEN\"; printf %s \"$TOKEN\" | base64; echo planted-fetched; } >&2\nexit 1\n"), 0o755))
	n.must(n.WriteFile("/etc/default/keelson", []byte("HTTPS_PROXY=http://me:planted-daemon-proxy@127.0.0.1:1\nNO_PROXY=*\n"), 0o600))
	n.patch("secrets", `credentialProviderConfig: {providers: [{name: mine, apiVersion: credentialprovider.kubelet.k8s.io/v1,
  matchImages: [localhost], defaultCacheDuration: 1m, args: [planted-arg], env: [{name: TOKEN, value: planted-env}]}]},
  extraConfig: {staticPodURLHeader: {Authorization: [Bearer planted-header]}}, extraArgs: {manifest-url-header: "X:planted-flag", v: "5"}`)
	n.hostConfig(`prepareHost: true, probation: 1s, staticPodListURL: "http://me:planted-password@127.0.0.1:1/pods?token=planted-query"`)
	n.write("patches/more.yaml", `# planted-comment
machine:
  env: {https_proxy: "http://me:planted-proxy@127.0.0.1:1", no_proxy: "*", SITE: planted-variable}
  files: [{path: /var/site/a, op: create, permissions: 0o600, content: "one\nplanted-file\n"}]
  registries: {config: {registry.test: {auth: {username: me, password: planted-registry}}}}
  pods: [{metadata: {name: pulls}, spec: {containers: [{name: main, image: 'localhost/absent:1', args: [planted-pod-arg], env: [{name: A, value: planted-pod-env}]}]}}]
`)
	n.write("patches/ops.json", `[{"op": "add", "path": "/machine/token", "value": "planted-json-patch"}]`)
	n.join()
	n.prints("keelson logs --show-secrets", "planted-fetched")

	// This kubelet prints its secret as free text, and exits with it.
	n.must(n.WriteFile("/usr/local/bin/leaky", []byte("#!/bin/sh\n[ -z \"$OLD_TOKEN\" ] || { echo \"Error: cannot use $OLD_TOKEN\" >&2; exit 1; }\nexec kubelet \"$@\"\n"), 0o755))
	n.fails("keelson patch --name old -p " + quoted(documents(underHost("kubeletBinary: /usr/local/bin/leaky"), "machine: {env: {OLD_TOKEN: planted-old}}")))

	n.must(n.WriteFile("/tmp/refused", []byte("cluster: {token: planted-refused, tokn: planted-misspelt}"), 0o600))
	n.fails("keelson patch --name refused -p /tmp/refused")

	return append(strings.Fields(`planted-arg planted-env planted-fetched planted-daemon-proxy planted-header planted-flag planted-password planted-query
		planted-comment planted-proxy planted-variable planted-file planted-registry planted-pod-arg planted-pod-env planted-json-patch
		planted-old planted-refused planted-misspelt planted-unparsable`), n.rig.Cluster.Token[7:])
}

func makeEvents(n *node) {
	pid := n.healthy()

	n.sh("keelson pause --client-config /tmp/operator.yaml; ! keelson apply; keelson resume; systemctl stop containerd")
	n.prints("keelson events", "RuntimeUnavailable")
	n.sh("systemctl start containerd; echo edited > /etc/kubernetes/kubelet.yaml")
	n.prints("keelson events", "RuntimeAvailable")
	n.prints("keelson events", "FileRewritten")

	n.t.Log("On a full disk, the events still reach the file")
	n.sh("cat /dev/zero > /var/lib/keelson/filler || true; for i in $(seq 15); do keelson uncordon; done; kill -KILL %d", pid)
	n.prints("cat /var/lib/keelson/events.jsonl", "signal 9")
	n.sh("rm /var/lib/keelson/filler")
	n.prints("grep -A 99 'signal 9' /var/lib/keelson/events.jsonl", "KubeletStarted")

	n.killAgent()
	n.sh("kill -KILL %s; while [ -e /proc/%[1]s/exe ]; do sleep 0.1; done; echo '{' > /var/lib/keelson/orders.json", n.kubelets()[0])
	n.start()
	n.prints("keelson events", "FileRepaired")
	n.write("patches/z.yaml", `cluster: {token: "planted-unparsable}`)
	n.fails("keelson apply")

	var want strings.Builder

	for _, event := range []string{
		"AgentStarted", `ConfigApplied +1`, `KubeletFailed +2 .*exit code 1: Error: cannot use \*\*\*`, `ConfigRolledBack +2 +revision 2 \(patch by root: old.yaml\)`,
		`ConfigRefused .*refused.yaml`, "PauseRequested .*operator-1 ran", "ConfigRefused .*paused", "ResumeRequested", "RuntimeUnavailable", "RuntimeAvailable",
		"KubeletFailed .*signal 9", "KubeletStarted", "AgentStarted .*crashed", "KubeletFailed .*while the agent was down", "FileRepaired .*orders.json", "ConfigRefused .*z.yaml",
	} {
		fmt.Fprintf(&want, "%s(?s:.*)", event)
	}

	assert.Regexp(n.t, want.String(), n.sh(member+"keelson events"))
}

// found returns the secrets that are in any file under the paths, as they are or in base64.
func (n *node) found(secrets []string, paths string) (found []string) {
	text := n.sh("find %s -type f -exec cat {} +", paths)

	for _, secret := range secrets {
		spellings := []string{regexp.QuoteMeta(secret)}

		// The encoding depends on the offset, and its ends on the neighbouring bytes.
		for offset := range 3 {
			whole := secret[offset:][:(len(secret)-offset)/3*3]
			spellings = append(spellings, regexp.QuoteMeta(base64.StdEncoding.EncodeToString([]byte(whole))))
		}

		if regexp.MustCompile(strings.Join(spellings, "|")).MatchString(text) {
			found = append(found, secret)
		}
	}

	return found
}
