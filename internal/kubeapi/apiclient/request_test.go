package apiclient_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
)

func TestBackoff(t *testing.T) {
	var backoff apiclient.Backoff

	assertNext := func(least time.Duration, err error) {
		t.Helper()
		assert.InDelta(t, least*5/4, backoff.Next(err), float64(least/4))
	}

	for i := range 20 {
		assertNext(min(100*time.Millisecond<<i, 5*time.Second), nil)
	}

	backoff.Failures = 0

	assertNext(100*time.Millisecond, nil)
	assertNext(30*time.Second, apierrors.NewTooManyRequests("busy", 30))
	assertNext(time.Minute, apierrors.NewTooManyRequests("busy", 3600))
}

func TestDecode(t *testing.T) {
	decode := func(body string, into any) error {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
		defer server.Close()

		client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(&rest.Config{Host: server.URL}))
		require.NoError(t, err)

		return apiclient.Decode(apiclient.Do(t.Context(), client.Get()), into)
	}

	var object map[string]any

	require.NoError(t, decode(`{"large": 9007199254740993}`, &object))
	assert.Equal(t, json.Number("9007199254740993"), object["large"])
	require.ErrorContains(t, decode("<html>", &object), "not from a Kubernetes API server")
	assert.NoError(t, decode("<html>", nil))
}
