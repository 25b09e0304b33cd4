package doctor

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/resources/k8s"
)

// serve starts a server whose clock is ahead by offset, with a certificate that holds for an hour either way by that clock.
func serve(t *testing.T, offset time.Duration, status int, name net.IP) (*httptest.Server, k8s.KubeletSecretsSpec) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)

	template := &x509.Certificate{NotBefore: time.Now().Add(offset - time.Hour), NotAfter: time.Now().Add(offset + time.Hour), IPAddresses: []net.IP{name}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		w.Header().Set("Date", time.Now().Add(offset).UTC().Format(http.TimeFormat))
		w.WriteHeader(status)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)

	return server, k8s.KubeletSecretsSpec{Endpoint: server.URL, CA: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), BootstrapToken: "a.b"}
}

func TestAPIServerAndClock(t *testing.T) {
	loopback := net.IPv4(127, 0, 0, 1)
	askWith := func(secrets k8s.KubeletSecretsSpec, args ...string) apiFacts {
		s := subjectOf(t, specOf("", args...))
		s.launch.Secrets = secrets

		return askAPIServer(t.Context(), s.launch, "")
	}
	facts := func(offset time.Duration, status int, name net.IP) apiFacts {
		_, secrets := serve(t, offset, status, name)

		return askWith(secrets, "--kubeconfig=k")
	}

	gone, goneSecrets := serve(t, 0, http.StatusOK, loopback)
	_, foreign := serve(t, 0, http.StatusOK, loopback)
	foreign.CA = goneSecrets.CA

	gone.Close()

	well, farOff := facts(0, http.StatusUnauthorized, loopback), facts(3*time.Hour, http.StatusOK, loopback)

	assertRows(t, map[string]row{
		"well":        {judgeAPIServer(well), "ok"},
		"standalone":  {judgeAPIServer(askWith(foreign)), "skipped"},
		"gone":        {judgeAPIServer(askWith(goneSecrets, "--kubeconfig=k")), "failed: .* cannot be reached: .*refused"},
		"another CA":  {judgeAPIServer(askWith(foreign, "--kubeconfig=k")), "failed: .*not from the cluster's CA"},
		"other name":  {judgeAPIServer(facts(0, http.StatusOK, net.IPv4(192, 0, 2, 1))), "failed: .*valid for 192.0.2.1"},
		"unwell":      {judgeAPIServer(facts(0, http.StatusBadGateway, loopback)), "failed: .*502"},
		"silent":      {judgeAPIServer(apiFacts{host: "h", err: context.DeadlineExceeded}), "failed: h gave no answer"},
		"no address":  {judgeAPIServer(apiFacts{host: "h", err: &net.DNSError{Name: "h"}}), "failed: no address"},
		"out of date": {judgeAPIServer(farOff), "failed: by this host's clock"},
		"in time":     {judgeClock(well), "ok"},
		"ahead":       {judgeClock(facts(-2*time.Minute, http.StatusOK, loopback)), "warning: .*ahead of"},
		"far behind":  {judgeClock(farOff), "failed: .*180 minutes behind"},
		"no time":     {judgeClock(askWith(goneSecrets, "--kubeconfig=k")), "skipped"},
	})
}
