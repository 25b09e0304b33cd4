package nodeclient

import (
	"testing"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/keelson-project/keelson/resources/k8s"
)

func parsePod(t *testing.T, text string) *Pod {
	var p corev1.Pod

	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &p))

	return PodOf(&p)
}

func TestPodConversion(t *testing.T) {
	var own resource.Labels

	own.Set("app", "x")
	assert.Equal(t, &Pod{ID: "ns/p", Labels: own, PodStatusSpec: k8s.PodStatusSpec{
		UID: "u", Phase: "Failed", Reason: "OutOfcpu", Message: "m", Ready: true, Restarts: 3, Terminating: true, Owner: "ReplicaSet/r", Mirror: true,
		Requests: map[string]string{"cpu": "1110m", "memory": "3Gi"}, Sysctls: []string{"kernel.msgmax"}, FeatureGates: []string{"SidecarContainers"},
	}}, parsePod(t, `
metadata:
  {namespace: ns, name: p, uid: u, labels: {app: x}, annotations: {kubernetes.io/config.mirror: ""}, deletionTimestamp: "2020-01-01T00:00:00Z",
   ownerReferences: [{kind: Other, name: o}, {kind: ReplicaSet, name: r, controller: true}]}
spec:
  overhead: {cpu: 10m}
  securityContext: {sysctls: [{name: kernel.msgmax, value: "1"}]}
  initContainers:
    - {name: sidecar, restartPolicy: Always, resources: {requests: {cpu: 100m, memory: 1Gi}}}
    - {name: init, resources: {requests: {cpu: 1, memory: 1Gi}}}
  containers: [{name: main, resources: {requests: {cpu: 200m, memory: 2Gi}}}]
status:
  {phase: Failed, reason: OutOfcpu, message: m, conditions: [{type: Ready, status: "True"}],
   initContainerStatuses: [{name: sidecar, restartCount: 1}], containerStatuses: [{name: main, restartCount: 2}]}`))
}

func TestNodeSelectors(t *testing.T) {
	const (
		here      = "matchFields: [{key: metadata.name, operator: In, values: [a]}]"
		elsewhere = "matchFields: [{key: metadata.name, operator: NotIn, values: [a]}]"
		gpu       = "matchExpressions: [{key: gpu, operator: Exists}]"
	)

	for _, c := range []struct {
		selector, terms string
		want            []string
	}{
		{selector: `b: "", a: "1"`, want: []string{"a=1,b="}},
		{terms: "{" + here + "}"},
		{terms: "{" + gpu + "}, {" + here + "}"},
		{terms: "{" + gpu + "}, {" + elsewhere + "}, {}", want: []string{"gpu"}},
		{selector: "os: linux", terms: "{" + gpu + "}, {" + here + "}", want: []string{"os=linux,gpu", "os=linux"}},
		{
			terms: `{matchExpressions: [{key: a, operator: In, values: [x, ""]}, {key: b, operator: NotIn, values: [z]}, {key: c, operator: DoesNotExist},
  {key: d, operator: Gt, values: ["1"]}, {key: e, operator: Lt, values: ["2"]}]}`,
			want: []string{"a in (x,),b notin (z),!c,d>1,e<2"},
		},
	} {
		affinity := "null"
		if c.terms != "" {
			affinity = "{nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + c.terms + "]}}}"
		}

		got := parsePod(t, "spec: {nodeName: a, nodeSelector: {"+c.selector+"}, affinity: "+affinity+"}").NodeSelectors
		assert.Equal(t, c.want, got, c)

		for _, selector := range got {
			_, err := labels.Parse(selector)
			assert.NoError(t, err)
		}
	}
}
