package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/environ"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
)

type apiFacts struct {
	// host is empty if no cluster is configured.
	host   string
	err    error
	status int
	// skew is how far this host's clock is ahead, if the response had a Date header.
	skew *time.Duration
}

const apiTimeout = 3 * time.Second

// errNoAnswer may be due to this host's load. A connection that is never accepted is not: the kernel makes it.
var errNoAnswer = errors.New("it accepts connections, but did not answer in time")

func queryAPIServer(ctx context.Context, l *launch.Launch, token string) apiFacts {
	endpoint, err := url.Parse(l.Secrets.Endpoint)
	authorities := x509.NewCertPool()

	if err != nil || endpoint.Host == "" || !l.Registers() || !authorities.AppendCertsFromPEM([]byte(l.Secrets.CA)) {
		return apiFacts{}
	}

	ctx, cancel := clock.WithTimeout(ctx, apiTimeout)
	defer cancel()

	facts := getVersion(ctx, l, endpoint, token, &tls.Config{RootCAs: authorities})

	// A wrong clock makes a valid certificate look expired. To measure the skew anyway, repeat the
	// request and verify the certificate at a time when it is valid.
	if certificate := expiredCertificate(facts.err); certificate != nil {
		when := certificate.NotAfter
		if time.Now().Before(certificate.NotBefore) {
			when = certificate.NotBefore
		}

		facts.skew = getVersion(ctx, l, endpoint, "", &tls.Config{RootCAs: authorities, Time: func() time.Time { return when }}).skew
	}

	return facts
}

// expiredCertificate returns the certificate that err rejects as expired or not yet valid, or nil.
func expiredCertificate(err error) *x509.Certificate {
	if invalid, is := errors.AsType[x509.CertificateInvalidError](err); is && invalid.Reason == x509.Expired {
		return invalid.Cert
	}

	return nil
}

// getVersion uses the same proxy as the kubelet.
func getVersion(ctx context.Context, l *launch.Launch, endpoint *url.URL, token string, config *tls.Config) apiFacts {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint.JoinPath("version").String(), nil)
	if err != nil {
		return apiFacts{host: endpoint.Host, err: err}
	}

	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}

	var connected atomic.Bool

	// The transport would continue a dial or a handshake after the request is cancelled.
	transport := &http.Transport{
		Proxy: environ.Proxy(l.Environ(os.Environ())), TLSClientConfig: config, DisableKeepAlives: true,
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err == nil {
				connected.Store(true)
				context.AfterFunc(ctx, func() { _ = conn.Close() })
			}

			return conn, err
		},
	}

	response, err := transport.RoundTrip(request)
	if err != nil && connected.Load() && ctx.Err() != nil {
		return apiFacts{host: endpoint.Host, err: errNoAnswer}
	} else if err != nil {
		return apiFacts{host: endpoint.Host, err: err}
	}

	_ = response.Body.Close()
	facts := apiFacts{host: endpoint.Host, status: response.StatusCode}

	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		facts.skew = new(time.Since(date))
	}

	return facts
}

func checkAPIServer(c *checker) findings { return evaluateAPIServer(c.apiServer()) }

func evaluateAPIServer(api apiFacts) findings {
	_, wrongCA := errors.AsType[x509.UnknownAuthorityError](api.err)
	_, wrongName := errors.AsType[x509.HostnameError](api.err)

	switch certificate := expiredCertificate(api.err); {
	case api.host == "":
		return skipped("no cluster is configured")
	case wrongCA:
		return failed("the certificate of %s is not from the cluster's CA", api.host).because(reason.APIServerUntrusted).
			fix("check cluster.ca.crt and cluster.controlPlane.endpoint")
	case wrongName:
		return failed("%v", rootCause(api.err)).because(reason.APIServerUntrusted).
			fix("use one of those names in cluster.controlPlane.endpoint, or add this one to the certificate")
	case certificate != nil:
		return failed("by this host's clock, the certificate of %s is expired or not yet valid: it is valid from %s to %s", api.host,
			certificate.NotBefore.Format(time.RFC3339), certificate.NotAfter.Format(time.RFC3339)).because(reason.APIServerCertificateExpired).
			fix("correct the clock, or renew the certificate")
	case errors.Is(api.err, errNoAnswer):
		return timedOut("could not tell whether %s works: %v", api.host, api.err).fix("check the load on this host and on the API server, and try again")
	case api.err != nil:
		return evaluateConnection(api)
	case api.status >= http.StatusInternalServerError:
		return failed("%s answers with status %d", api.host, api.status).because(reason.APIServerDown).fix("check the API server, and any load balancer in front of it")
	default:
		// A 401 or 403 also shows that the server is reachable.
		return ok("%s answers, with a certificate from the cluster's CA", api.host)
	}
}

// evaluateConnection says at which step a connection has failed: the name, the route, or the server.
func evaluateConnection(api apiFacts) findings {
	const orEndpoint = ", or correct cluster.controlPlane.endpoint"

	lookup, noAddress := errors.AsType[*net.DNSError](api.err)
	timeout, _ := errors.AsType[net.Error](api.err)
	errno, _ := errors.AsType[syscall.Errno](api.err)
	unreachable := failed("%s cannot be reached: %v", api.host, rootCause(api.err))

	switch {
	case noAddress && strings.HasSuffix(lookup.Err, syscall.ENETUNREACH.Error()): // a DNSError keeps only the text of its cause
		return failed("the name %s cannot be resolved: this host has no route to its DNS server", lookup.Name).because(reason.APIServerNameUnresolved).
			fix("restore the route (see `ip route`), correct /etc/resolv.conf, or add the name to /etc/hosts")
	case noAddress:
		return failed("the name %s cannot be resolved", lookup.Name).because(reason.APIServerNameUnresolved).
			fix("repair the host's DNS (/etc/resolv.conf), add the name to /etc/hosts" + orEndpoint)
	case errno == syscall.ENETUNREACH, errno == syscall.EINVAL: // the second is from a blackhole route
		return failed("%s cannot be reached: this host has no route to it", api.host).because(reason.APIServerNoRoute).
			fix("restore the route (see `ip route`)" + orEndpoint)
	case errno == syscall.EHOSTUNREACH:
		return unreachable.because(reason.APIServerNoRoute).fix("check the routes and firewalls to it, and that its machine is up" + orEndpoint)
	case errno == syscall.ECONNREFUSED:
		return unreachable.because(reason.APIServerDown).fix("start the API server or its load balancer, remove any firewall rule that rejects the connection" + orEndpoint)
	case timeout != nil && timeout.Timeout():
		return failed("%s cannot be reached: it accepts no connection", api.host).because(reason.APIServerUnreachable).
			fix("remove any firewall rule that drops the packets, check that its machine is up" + orEndpoint)
	default:
		return unreachable.because(reason.APIServerUnreachable).fix("check cluster.controlPlane.endpoint, and the routes and firewalls to it")
	}
}

func checkClock(c *checker) findings {
	const (
		warnAbove = 30 * time.Second
		// A cluster backdates new certificates by this much, so a host that is further behind rejects them.
		failAbove = 5 * time.Minute
		fix       = "set the clock, and keep it synchronized with NTP (`timedatectl set-ntp true`), here and on the control plane"
	)

	api := c.apiServer()
	if api.host == "" {
		return skipped("no cluster is configured")
	} else if api.skew == nil {
		return skipped("the API server did not report its time")
	}

	side := "ahead of"
	if *api.skew < 0 {
		side = "behind"
	}

	switch skew := api.skew.Abs(); {
	case skew > failAbove:
		found := failed("the clock is about %s %s the API server's", roughly(skew), side).fix(fix)

		// The code makes the clock the cause of certificate errors, which it is not if both clocks agree on the expiry.
		if expires := c.service.ClientCertificateExpires; !expires.IsZero() && time.Since(expires) > max(*api.skew, 0) {
			return found
		}

		return found.because(reason.ClockWrong)
	case skew > warnAbove:
		return warning("the clock is more than %s %s the API server's", warnAbove, side).fix(fix)
	default:
		return ok("the clock is within %s of the API server's", warnAbove)
	}
}

func roughly(skew time.Duration) string {
	const day = 24 * time.Hour

	if skew < 2*day {
		return fmt.Sprintf("%.0f minutes", skew.Minutes())
	}

	return fmt.Sprintf("%d days", skew.Round(day)/day)
}
