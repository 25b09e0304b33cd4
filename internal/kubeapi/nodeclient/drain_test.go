package nodeclient

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"github.com/cosi-project/runtime/pkg/state/impl/inmem"
	"github.com/cosi-project/runtime/pkg/state/impl/namespaced"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/resources/k8s"
)

// server answers a request with a status code and JSON. The tests of a whole drain are in controllers/node.
type server func(path string) (int, string)

func (s server) RoundTrip(r *http.Request) (*http.Response, error) {
	code, body := s(r.URL.Path)

	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

// cordonedCluster has a Node that is already cordoned, with the pods ns/a and ns/b.
func cordonedCluster(t *testing.T, answer server) *Cluster {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Node{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)

	requests, err := rest.RESTClientFor(&rest.Config{
		Host: "api.test", Transport: answer,
		ContentConfig: rest.ContentConfig{GroupVersion: &corev1.SchemeGroupVersion, NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion()},
	})
	require.NoError(t, err)

	c := New(state.WrapCore(namespaced.NewState(inmem.Build)), "")
	c.snapshot = Snapshot{Name: "node", Live: true, client: &client{rest: requests}, Observed: Observed{
		ServerVersion: "1.33.5", Node: &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true}},
		Pods: map[string]*Pod{"ns/a": {ID: "ns/a", PodStatusSpec: k8s.PodStatusSpec{UID: "a"}}, "ns/b": {ID: "ns/b", PodStatusSpec: k8s.PodStatusSpec{UID: "b"}}},
	}}

	return c
}

func TestADrainReportsRefusedEvictions(t *testing.T) {
	const budget = "The disruption budget web needs 2"

	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		c := cordonedCluster(t, func(path string) (int, string) {
			switch {
			case !strings.HasSuffix(path, "/eviction"):
				return http.StatusOK, `{"apiVersion": "v1", "kind": "Node", "spec": {"unschedulable": true}}`
			case strings.Contains(path, "/pods/a/") && time.Since(began) > 10*time.Second:
				return http.StatusCreated, "{}"
			default:
				return http.StatusTooManyRequests, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 429,
					"details": {"causes": [{"reason": "DisruptionBudget", "message": "` + budget + `"}]}}`
			}
		})

		var (
			blocked []string
			steps   clock.StepTimer
		)

		err := c.DrainForChange(steps.Start(t.Context()), time.Minute, func(string) {}, func(by string) { blocked = append(blocked, by) })
		assert.Zero(t, steps.Elapsed(), "a drain does not trip the watchdog")
		require.ErrorContains(t, err, "ns/b: "+budget)
		assert.Empty(t, reason.Of(err))
		assert.Equal(t, []string{"pod ns/a and 1 more cannot be evicted: " + budget, "pod ns/b cannot be evicted: " + budget, ""}, blocked)
	})
}

func TestACordonDuringAnOutageHasAReason(t *testing.T) {
	for code, want := range map[int]reason.Code{http.StatusServiceUnavailable: reason.APIServerUnreachable, http.StatusForbidden: ""} {
		err := cordonedCluster(t, func(string) (int, string) { return code, "" }).DrainForChange(t.Context(), time.Minute, func(string) {}, nil)
		require.Error(t, err)
		assert.Equal(t, want, reason.Of(err))
	}
}

func TestServerVersionIsReadAgain(t *testing.T) {
	c := cordonedCluster(t, func(string) (int, string) { return http.StatusOK, `{"gitVersion": "v1.34.3"}` })

	version, err := c.ServerVersion(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "1.34.3", version)
	assert.Equal(t, version, c.Snapshot().ServerVersion)

	c.snapshot.Live = false
	_, err = c.ServerVersion(t.Context())
	assert.ErrorContains(t, err, "not connected")
}
