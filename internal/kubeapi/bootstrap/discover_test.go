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

	"github.com/keelson-project/keelson/internal/base/certs"
	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/test/testpki"
)

// server is a fake API server for discovery, with a self-signed certificate.
type server struct {
	*httptest.Server

	info bootstrap.Info
	// accepted is the token that authenticates. signer is the token that signed cluster-info.
	accepted, signer bootstrap.Token
	// status is the response code for the first `times` requests.
	status, times int32

	requests, credentials atomic.Int32
}

func newServer(t *testing.T) (*server, bootstrap.JoinArgs) {
	token := bootstrap.NewToken()
	s := &server{accepted: token, signer: token}

	s.Server = httptest.NewUnstartedServer(s)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)

	s.info = bootstrap.Info{Endpoint: s.URL, CA: []*x509.Certificate{s.Certificate()}}

	return s, bootstrap.JoinArgs{Endpoint: s.URL, Token: token, Pins: s.info.CA.Pins()}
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

// discover cancels discovery when a reported reason contains giveUpOn.
func discover(t *testing.T, in bootstrap.JoinArgs, giveUpOn string) (cluster *bootstrap.Cluster, reasons []string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	cluster, err = bootstrap.Discover(ctx, in, func(reason string) {
		if reasons = append(reasons, reason); giveUpOn != "" && strings.Contains(reason, giveUpOn) {
			cancel()
		}
	})
	if err == nil {
		cluster.Client.Close()
	}

	require.NotErrorIs(t, ctx.Err(), context.DeadlineExceeded)

	return cluster, reasons, err
}

func TestDiscoveryWaitsForTheServer(t *testing.T) {
	s, in := newServer(t)
	s.status, s.times = http.StatusServiceUnavailable, 3

	// During a CA rotation, the new CA is returned with the pinned one.
	s.info.CA = append(s.info.CA, certs.Parse([]byte(testpki.NewCA("next").PEM))...)

	cluster, reasons, err := discover(t, in, "")
	require.NoError(t, err)
	assert.Equal(t, s.info.CA.PEM(), cluster.CA.PEM())
	assert.Equal(t, s.URL, cluster.Endpoint)
	assert.Equal(t, "v1.34.3", cluster.Version)
	require.Len(t, reasons, 1, "a repeated reason is reported once")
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

func TestDiscoveryErrors(t *testing.T) {
	other := bootstrap.CABundle(certs.Parse([]byte(testpki.NewCA("other").PEM)))
	respondWith := func(status int32) func(*server, *bootstrap.JoinArgs) {
		return func(s *server, _ *bootstrap.JoinArgs) { s.status, s.times = status, 1000 }
	}

	for name, c := range map[string]struct {
		setup                 func(*server, *bootstrap.JoinArgs)
		want                  string
		permanent, sendsToken bool
	}{
		"wrong pin": {setup: func(_ *server, in *bootstrap.JoinArgs) { in.Pins = other.Pins() }, want: "does not match the given hash: it has sha256:", permanent: true},
		"a server that lists the pinned CA beside its own": {
			setup: func(s *server, in *bootstrap.JoinArgs) {
				s.info.CA, in.Pins = append(s.info.CA, other...), other.Pins()
			}, want: "cannot be trusted",
		},
		"invalid token":   {setup: func(_ *server, in *bootstrap.JoinArgs) { in.Token = bootstrap.NewToken() }, want: "refuses the token", permanent: true, sendsToken: true},
		"wrong signature": {setup: func(s *server, _ *bootstrap.JoinArgs) { s.signer = bootstrap.NewToken() }, want: "no valid signature", sendsToken: true},
		"unreachable":     {setup: func(s *server, _ *bootstrap.JoinArgs) { s.Close() }, want: "cannot reach 127.0.0.1:"},
		"no anonymous":    {setup: respondWith(http.StatusUnauthorized), want: "worker.yaml", permanent: true},
		"not prepared":    {setup: respondWith(http.StatusForbidden), want: "keelson cluster prepare"},
		"redirect":        {setup: respondWith(http.StatusFound), want: "status 302"},
		"not Kubernetes":  {setup: respondWith(http.StatusOK), want: "not from a Kubernetes API server"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			s, in := newServer(t)
			c.setup(s, &in)

			_, reasons, err := discover(t, in, c.want)
			require.ErrorContains(t, err, c.want)
			assert.NotContains(t, err.Error(), in.Token.Reveal())
			assert.Equal(t, c.permanent, len(reasons) == 0, "whether the error was permanent")
			assert.Equal(t, c.sendsToken, s.credentials.Load() > 0, "whether the token was sent")
		})
	}
}
