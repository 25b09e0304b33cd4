package bootstrap_test

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/test/testpki"
)

// server is as much of an API server as discovery sees. Its certificate is its own CA.
type server struct {
	*httptest.Server

	info bootstrap.Info
	// accepted is the token that authenticates, and signer the one that has signed.
	accepted, signer bootstrap.Token
	// status answers the first so many requests.
	status, times int32

	requests, credentials atomic.Int32
}

func newServer(t *testing.T) (*server, bootstrap.Invitation) {
	token := bootstrap.NewToken()
	s := &server{accepted: token, signer: token}

	s.Server = httptest.NewUnstartedServer(s)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)

	s.info = bootstrap.Info{Endpoint: s.URL, CA: []*x509.Certificate{s.Certificate()}}

	return s, bootstrap.Invitation{Endpoint: s.URL, Token: token, Pins: s.info.CA.Pins()}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	credential := r.Header.Get("Authorization")
	if credential != "" {
		s.credentials.Add(1)
	}

	switch {
	case s.requests.Add(1) <= s.times:
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(int(s.status))
	case credential != "" && credential != "Bearer "+s.accepted.Reveal():
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path == bootstrap.InfoPath:
		text := s.info.Kubeconfig()
		_ = json.NewEncoder(w).Encode(map[string]any{"data": map[string]string{"kubeconfig": text, s.accepted.SignatureKey(): s.signer.Sign(text)}})
	default:
		_, _ = io.WriteString(w, `{"gitVersion": "v1.34.3"}`)
	}
}

// discover gives up once it has heard a reason to wait that contains giveUpOn.
func discover(t *testing.T, in bootstrap.Invitation, giveUpOn string) (cluster *bootstrap.Cluster, reasons []string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	cluster, err = bootstrap.Discover(ctx, in, func(reason string) {
		if reasons = append(reasons, reason); giveUpOn != "" && strings.Contains(reason, giveUpOn) {
			cancel()
		}
	})
	if err == nil {
		cluster.API.Close()
	}

	require.NotErrorIs(t, ctx.Err(), context.DeadlineExceeded)

	return cluster, reasons, err
}

func TestDiscoveryWaitsForTheServer(t *testing.T) {
	s, in := newServer(t)
	s.status, s.times = http.StatusServiceUnavailable, 3

	// A CA that is being rotated in comes with the pinned one.
	s.info.CA = append(s.info.CA, bootstrap.ParseAuthorities(testpki.NewCA("next").PEM)...)

	cluster, reasons, err := discover(t, in, "")
	require.NoError(t, err)
	assert.Equal(t, s.info.CA.PEM(), cluster.CA.PEM())
	assert.Equal(t, s.URL, cluster.Endpoint)
	assert.Equal(t, "v1.34.3", cluster.Version)
	require.Len(t, reasons, 1, "a reason is given once")
	assert.Contains(t, reasons[0], "status 503")
}

func TestDiscoveryPrefersTheClustersEndpoint(t *testing.T) {
	s, in := newServer(t)
	balancer, _ := newServer(t)
	s.info.Endpoint = balancer.URL

	cluster, _, err := discover(t, in, "")
	require.NoError(t, err)
	assert.Equal(t, balancer.URL, cluster.Endpoint)
	assert.Empty(t, cluster.Warnings)

	balancer.Close()

	cluster, _, err = discover(t, in, "")
	require.NoError(t, err)
	assert.Equal(t, s.URL, cluster.Endpoint)
	assert.Len(t, cluster.Warnings, 1)
}

func TestEachFailureHasItsMessage(t *testing.T) {
	other := bootstrap.ParseAuthorities(testpki.NewCA("other").PEM)
	answer := func(status int32) func(*server, *bootstrap.Invitation) {
		return func(s *server, _ *bootstrap.Invitation) { s.status, s.times = status, 1000 }
	}

	for name, c := range map[string]struct {
		spoil             func(*server, *bootstrap.Invitation)
		want              string
		final, seesSecret bool
	}{
		"wrong pin": {spoil: func(_ *server, in *bootstrap.Invitation) { in.Pins = other.Pins() }, want: "does not have the hash that was given, but sha256:", final: true},
		"a server that lists the pinned CA beside its own": {
			spoil: func(s *server, in *bootstrap.Invitation) {
				s.info.CA, in.Pins = append(s.info.CA, other...), other.Pins()
			}, want: "cannot be trusted",
		},
		"dead token":      {spoil: func(_ *server, in *bootstrap.Invitation) { in.Token = bootstrap.NewToken() }, want: "refuses the token", final: true, seesSecret: true},
		"wrong signature": {spoil: func(s *server, _ *bootstrap.Invitation) { s.signer = bootstrap.NewToken() }, want: "no valid signature", seesSecret: true},
		"unreachable":     {spoil: func(s *server, _ *bootstrap.Invitation) { s.Close() }, want: "cannot reach 127.0.0.1:"},
		"no anonymous":    {spoil: answer(http.StatusUnauthorized), want: "worker.yaml", final: true},
		"not prepared":    {spoil: answer(http.StatusForbidden), want: "keelson cluster prepare"},
		"redirect":        {spoil: answer(http.StatusFound), want: "status 302"},
		"not Kubernetes":  {spoil: answer(http.StatusOK), want: "not that of an API server"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			s, in := newServer(t)
			c.spoil(s, &in)

			_, reasons, err := discover(t, in, c.want)
			require.ErrorContains(t, err, c.want)
			assert.NotContains(t, err.Error(), in.Token.Reveal())
			assert.Equal(t, c.final, len(reasons) == 0, "whether it gave up by itself")
			assert.Equal(t, c.seesSecret, s.credentials.Load() > 0, "whether the token was sent")
		})
	}
}
