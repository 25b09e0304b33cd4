package apiclient_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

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
