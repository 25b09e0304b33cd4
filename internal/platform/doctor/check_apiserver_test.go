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
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/resources/k8s"
)

// serve starts a server whose clock is ahead by offset, with a certificate that is valid for an hour before and after that time.
func serve(t *testing.T, offset time.Duration, status int, name net.IP, authorization string) (*httptest.Server, k8s.KubeletSecretsSpec) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)

	template := &x509.Certificate{NotBefore: time.Now().Add(offset - time.Hour), NotAfter: time.Now().Add(offset + time.Hour), IPAddresses: []net.IP{name}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, authorization, r.Header.Get("Authorization"))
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
	query := func(secrets k8s.KubeletSecretsSpec, args ...string) apiFacts {
		c := checkerOf(t, specOf("", args...), nil)
		c.Secrets = secrets

		return c.apiServer()
	}
	facts := func(offset time.Duration, status int, name net.IP) apiFacts {
		_, secrets := serve(t, offset, status, name, "")

		return query(secrets, "--kubeconfig=k")
	}

	clock := func(api apiFacts) findings { return checkClock(&checker{apiServer: func() apiFacts { return api }}) }

	gone, goneSecrets := serve(t, 0, http.StatusOK, loopback, "")
	_, foreign := serve(t, 0, http.StatusOK, loopback, "")
	foreign.CA = goneSecrets.CA

	gone.Close()

	healthy, farOff := facts(0, http.StatusUnauthorized, loopback), facts(3*time.Hour, http.StatusOK, loopback)

	assertRows(t, map[string]row{
		"healthy":      {evaluateAPIServer(healthy), "ok"},
		"standalone":   {evaluateAPIServer(query(foreign)), "skipped"},
		"gone":         {evaluateAPIServer(query(goneSecrets, "--kubeconfig=k")), "failed: .* cannot be reached: .*refused"},
		"another CA":   {evaluateAPIServer(query(foreign, "--kubeconfig=k")), "failed: .*not from the cluster's CA"},
		"other name":   {evaluateAPIServer(facts(0, http.StatusOK, net.IPv4(192, 0, 2, 1))), "failed: .*valid for 192.0.2.1"},
		"server error": {evaluateAPIServer(facts(0, http.StatusBadGateway, loopback)), "failed: .*502"},
		"timeout":      {evaluateAPIServer(apiFacts{host: "h", err: context.DeadlineExceeded}), "failed: h cannot be reached"},
		"no address":   {evaluateAPIServer(apiFacts{host: "h", err: &net.DNSError{Name: "h"}}), "failed: the name h cannot be resolved"},
		"expired":      {evaluateAPIServer(farOff), "failed: by this host's clock"},
		"in sync":      {clock(healthy), "ok"},
		"ahead":        {clock(facts(-2*time.Minute, http.StatusOK, loopback)), "warning: .*ahead of"},
		"far behind":   {clock(farOff), "failed: .*180 minutes behind"},
		"no time":      {clock(query(goneSecrets, "--kubeconfig=k")), "skipped"},
	})
}

func TestEachFaultOfTheConnectionHasItsOwnReason(t *testing.T) {
	for err, want := range map[error]reason.Code{
		&net.DNSError{IsTimeout: true}:                 reason.APIServerNameUnresolved,
		&net.DNSError{UnwrapErr: syscall.ECONNREFUSED}: reason.APIServerNameUnresolved,
		syscall.ENETUNREACH:                            reason.APIServerNoRoute,
		syscall.EHOSTUNREACH:                           reason.APIServerNoRoute,
		syscall.ECONNREFUSED:                           reason.APIServerDown,
		os.ErrDeadlineExceeded:                         reason.APIServerUnreachable,
		x509.UnknownAuthorityError{}:                   reason.APIServerUntrusted,
		x509.CertificateInvalidError{Reason: x509.Expired, Cert: &x509.Certificate{}}: reason.APIServerCertificateExpired,
		errNoAnswer: "",
	} {
		assert.Equal(t, want, evaluateAPIServer(apiFacts{host: "h", err: &net.OpError{Op: "dial", Err: err}}).reason(), "%#v", err)
	}
}

func TestALookupWithoutARouteIsNotBlamedOnTheDNSServer(t *testing.T) {
	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", syscall.ENETUNREACH)}
	}}

	_, err := resolver.LookupTXT(t.Context(), "api.invalid.")
	assert.Contains(t, evaluateAPIServer(apiFacts{host: "h", err: err}).summary().Fix, "restore the route")
}

func TestAWrongClockDoesNotExplainACertificateThatHasReallyExpired(t *testing.T) {
	const day = 24 * time.Hour

	for name, test := range map[string]struct {
		ahead, expiredFor time.Duration
		want              reason.Code
	}{
		"expired by this clock only": {400 * day, 35 * day, reason.ClockWrong},
		"expired by both":            {time.Hour, day, ""},
		"behind, and expired":        {-day, time.Hour, ""},
		"behind, and valid":          {-400 * day, -500 * day, reason.ClockWrong},
	} {
		c := &checker{apiServer: func() apiFacts { return apiFacts{host: "h", skew: &test.ahead} }}
		c.service.ClientCertificateExpires = time.Now().Add(-test.expiredFor)

		assertRows(t, map[string]row{name: {checkClock(c), `failed: the clock is about (400 days|60 minutes|1440 minutes) `}})
		assert.Equal(t, test.want, checkClock(c).reason(), name)
	}
}

func TestAnAPIServerThatIsSlowToAnswerIsUnknownAndRefusesAChange(t *testing.T) {
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)

	defer func() { _ = silent.Close() }()

	l := checkerOf(t, specOf("", "--kubeconfig=k"), nil).Launch
	_, l.Secrets = serve(t, 0, http.StatusOK, net.IPv4(127, 0, 0, 1), "")
	l.Secrets.Endpoint = "https://" + silent.Addr().String()

	found := HostChecker{}.CheckAPIServer(t.Context(), l, false)
	require.Len(t, found, 1)
	assert.Contains(t, found[0].Message, "could not tell")
	assertRows(t, map[string]row{"doctor": {evaluateAPIServer(apiFacts{host: "h", err: errNoAnswer}), "unknown: could not tell"}})
}

func TestCheckAPIServerPointsAtTheSettingToChange(t *testing.T) {
	loopback := net.IPv4(127, 0, 0, 1)
	check := func(secrets k8s.KubeletSecretsSpec, useToken bool) (paths []string) {
		l := checkerOf(t, specOf("", "--kubeconfig=k"), nil).Launch
		l.Secrets = secrets

		for _, f := range (HostChecker{}).CheckAPIServer(t.Context(), l, useToken) {
			paths = append(paths, strings.Join(f.Path, "."))
		}

		return paths
	}

	_, anonymous := serve(t, 0, http.StatusUnauthorized, loopback, "")
	_, goodToken := serve(t, 0, http.StatusOK, loopback, "Bearer a.b")
	_, badToken := serve(t, 0, http.StatusUnauthorized, loopback, "Bearer a.b")
	_, failing := serve(t, 0, http.StatusBadGateway, loopback, "")

	assert.Empty(t, check(anonymous, false))
	assert.Empty(t, check(goodToken, true))
	assert.Equal(t, []string{"cluster.token"}, check(badToken, true))
	assert.Equal(t, []string{"cluster.controlPlane.endpoint"}, check(failing, false))

	anonymous.CA = failing.CA
	assert.Equal(t, []string{"cluster.ca.crt"}, check(anonymous, false))
}
