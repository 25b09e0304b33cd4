//go:build linux && e2e

package e2e_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// shop lists each object before the objects that it depends on.
const shop = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: shop}, spec: {size: 9007199254740993}}
---
{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: shop}, spec: {containers: [{name: main, image: none}]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: shop}, stringData: {password: PASSWORD}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: one}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
`

// brokenAPI makes discovery fail for one group, like a metrics server that is down.
const brokenAPI = `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.broken.example.com},
  spec: {group: broken.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {name: none, namespace: default}}}`

func (s *site) inline(manifest string) {
	contents, _ := json.Marshal(manifest)
	s.admin.putFile("/config.yaml", fmt.Sprintf("version: v1alpha1\ncluster: {inlineManifests: [{name: shop, contents: %s}]}", contents))
}

func TestPreparedCluster(t *testing.T) {
	t.Parallel()

	s := newSite(t, sandbox.ClusterOptions{})
	admin := s.admin

	assert.Contains(t, admin.fails("keelson cluster token"), "run `keelson cluster prepare` first")
	assert.Contains(t, admin.fails("KUBECONFIG=/none keelson cluster prepare"), "--kubeconfig")

	admin.putFile("/broken.yaml", brokenAPI)
	admin.sh("kubectl apply -f /broken.yaml")
	admin.prints("kubectl get --raw /apis/broken.example.com/v1", "ServiceUnavailable")

	// A dry run shows every object, and creates none.
	s.inline(strings.Replace(shop, "PASSWORD", "first-secret", 1))

	out := admin.sh("keelson cluster prepare -f /config.yaml --dry-run 2>&1")
	for _, want := range []string{"+++ merged/ConfigMap/kube-public/cluster-info", "+++ merged/Widget/shop/w", "+  password: '***'", "+  - kubernetes\n"} {
		assert.Contains(t, out, want)
	}

	assert.NotContains(t, admin.sh("kubectl get namespaces,clusterrolebindings,crds -o name"), "shop")
	assert.Contains(t, admin.fails("keelson cluster token"), "no cluster-info")

	assert.NotContains(t, admin.sh("keelson cluster prepare -f /config.yaml"), "changed")
	assert.Equal(t, "9007199254740993", admin.sh("kubectl -n shop get widget w -o jsonpath={.spec.size}"))

	line := admin.sh("keelson cluster token --ttl 1h")

	// A second run writes nothing, and keeps the token's signature.
	const versions = "kubectl get clusterrolebindings,widgets,secrets,pods,configmaps -A -o jsonpath='{.items[*].metadata.resourceVersion}'"

	before := admin.sh(versions)
	assert.Contains(t, admin.sh("keelson cluster prepare -f /config.yaml 2>&1"), "0 created, 0 changed")
	assert.Empty(t, admin.sh("keelson cluster prepare -f /config.yaml --dry-run"))
	assert.Equal(t, before, admin.sh(versions))

	s.prepareWithFailures()
	s.joinBareHost(line)
}

// prepareWithFailures makes three objects fail in different ways. The rest are applied, and none is deleted.
func (s *site) prepareWithFailures() {
	t, admin := s.t, s.admin

	admin.sh(`kubectl patch configmap c -p '{"data": {"a": "theirs"}}'`)
	s.inline(`{apiVersion: broken.example.com/v1, kind: Gauge, metadata: {name: g}}
---
{apiVersion: v1, kind: ConfigMapp, metadata: {name: c}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: one}}
---
{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: shop}, stringData: {password: second-secret}}`)

	out := admin.fails("keelson cluster prepare -f /config.yaml --dry-run")
	assert.Contains(t, out, "-  password: '*** (before)'\n+  password: '*** (after)'")

	out = admin.fails("keelson cluster prepare -f /config.yaml")
	for _, want := range []string{"document 1: discover broken.example.com/v1", "document 2: the cluster has no such kind", "--force-conflicts", "changed    Secret shop/s", "3 of"} {
		assert.Contains(t, out, want)
	}

	assert.Equal(t, "second-secret", admin.sh("kubectl -n shop get secret s -o jsonpath={.data.password} | base64 -d"))
	assert.Contains(t, admin.fails("keelson cluster prepare -f /config.yaml --force-conflicts"), "changed    ConfigMap default/c")
	admin.sh("kubectl -n shop get widget/w pod/p")
}

// joinBareHost joins a host that has neither a kubelet nor a pod network.
func (s *site) joinBareHost(line string) {
	t, n := s.t, s.host(s.t, sandbox.HostOptions{Name: "prepared", NoKubelet: true, NoContainerd: true, Programs: []string{s.kubeadm}})

	// kubeadm also accepts the hash and the signature.
	assert.Contains(t, n.sh("%s --ignore-preflight-errors=all --v=1 2>&1 || true", strings.Replace(line, "keelson join", "kubeadm join phase preflight", 1)),
		"signature and contents are valid")

	// As with cloud-init, the command starts first, then the agent, then containerd.
	n.mirrorKubeletImage()
	n.patch("disk", "extraConfig: {"+roomyDisk+"}")
	n.sh("mv /etc/cni/net.d/10-pods.conflist /; (set +e; %s; echo exit $?) > /join.log 2>&1 &", line)
	n.prints("cat /join.log", "keelsond is not running")
	n.start()
	n.prints("cat /join.log", "containerd")
	n.must(n.StartContainerd(n.ctx()))
	n.prints("cat /join.log", "exit")

	out := n.sh("cat /join.log")
	for _, want := range []string{"Warning: the host has no pod network yet", "Joined as the Node prepared, which is not Ready yet.\nexit 0"} {
		assert.Contains(t, out, want)
	}

	assert.Contains(t, n.sh("cat /etc/keelson/config.yaml"), "image: ghcr.io/siderolabs/kubelet:v"+currentVersion())
	assert.Contains(t, n.sh("cat /etc/keelson/patches/00-cluster.yaml"), "- 10.96.0.0/12")
	assert.Equal(t, "00-cluster.yaml\ndisk.yaml", n.sh("ls /etc/keelson/patches"))
	assert.Contains(t, n.sh("%s --wait ready --timeout 1s 2>&1", line), "no pod network yet")

	n.sh("mv /10-pods.conflist /etc/cni/net.d")
	assert.Contains(t, n.sh("%s --wait ready", line), "which is Ready")

	// The node cannot be drained while its kubelet is stopped, so reset needs --force.
	n.runPod()
	n.sh("keelson service stop")
	assert.Contains(t, n.fails("keelson reset --yes"), "--force")
	n.sh("keelson reset --yes --force")
	assert.Empty(t, n.sh("ctr -n k8s.io tasks ls -q; ctr -n keelson tasks ls -q; grep /var/lib/kubelet/pods /proc/mounts || true"))
}
