package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
)

type apiFacts struct {
	// host is empty if there is no cluster to ask.
	host   string
	err    error
	status int
	// skew is how far this host's clock is ahead, if the server told the time.
	skew *time.Duration
}

const apiTimeout = 3 * time.Second

func askAPIServer(ctx context.Context, l *launch.Launch, token string) apiFacts {
	endpoint, err := url.Parse(l.Secrets.Endpoint)
	authorities := x509.NewCertPool()

	if err != nil || endpoint.Host == "" || !l.Registers() || !authorities.AppendCertsFromPEM([]byte(l.Secrets.CA)) {
		return apiFacts{}
	}

	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()

	facts := ask(ctx, endpoint, token, &tls.Config{RootCAs: authorities})

	// A clock that is far off makes a good certificate look bad. To learn that, ask as of a time when it holds.
	if certificate := outOfDate(facts.err); certificate != nil {
		when := certificate.NotAfter
		if time.Now().Before(certificate.NotBefore) {
			when = certificate.NotBefore
		}

		facts.skew = ask(ctx, endpoint, "", &tls.Config{RootCAs: authorities, Time: func() time.Time { return when }}).skew
	}

	return facts
}

func outOfDate(err error) *x509.Certificate {
	if invalid, is := errors.AsType[x509.CertificateInvalidError](err); is && invalid.Reason == x509.Expired {
		return invalid.Cert
	}

	return nil
}

// ask goes through the proxy that the kubelet would.
func ask(ctx context.Context, endpoint *url.URL, token string, config *tls.Config) apiFacts {
	facts := apiFacts{host: endpoint.Host}

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint.JoinPath("version").String(), nil)
	if facts.err = err; err != nil {
		return facts
	}

	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}

	// The transport goes on with a handshake after its request has ended.
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true,
		DialContext: (&net.Dialer{Timeout: apiTimeout}).DialContext, TLSHandshakeTimeout: apiTimeout,
	}

	response, err := transport.RoundTrip(request)
	if facts.err = err; err != nil {
		return facts
	}

	_ = response.Body.Close()
	facts.status = response.StatusCode

	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		facts.skew = new(time.Since(date))
	}

	return facts
}

func judgeAPIServer(api apiFacts) verdict {
	const reach = "check cluster.controlPlane.endpoint, and the routes and firewalls on the way"

	_, wrongCA := errors.AsType[x509.UnknownAuthorityError](api.err)
	_, wrongName := errors.AsType[x509.HostnameError](api.err)
	lookup, noAddress := errors.AsType[*net.DNSError](api.err)
	timeout, _ := errors.AsType[net.Error](api.err)

	switch certificate := outOfDate(api.err); {
	case api.host == "":
		return skipped("there is no cluster to ask")
	case wrongCA:
		return failed("the certificate of %s is not from the cluster's CA", api.host).fix("check cluster.ca.crt and cluster.controlPlane.endpoint")
	case wrongName:
		return failed("%v", rootCause(api.err)).fix("use one of those names in cluster.controlPlane.endpoint, or add this one to the certificate")
	case certificate != nil:
		return failed("by this host's clock the certificate of %s is out of date: it holds from %s to %s", api.host,
			certificate.NotBefore.Format(time.RFC3339), certificate.NotAfter.Format(time.RFC3339)).fix("set the clock right, or renew the certificate")
	case noAddress:
		return failed("no address was found for %s", lookup.Name).fix("check cluster.controlPlane.endpoint and the host's DNS")
	case timeout != nil && timeout.Timeout():
		return failed("%s gave no answer in %s", api.host, apiTimeout).fix(reach)
	case api.err != nil:
		return failed("%s cannot be reached: %v", api.host, rootCause(api.err)).fix(reach)
	case api.status >= http.StatusInternalServerError:
		return failed("%s answers with status %d", api.host, api.status).fix("look at the API server, and at any load balancer before it")
	default:
		// A refusal to serve a stranger is an answer too.
		return ok("%s answers, with a certificate from the cluster's CA", api.host)
	}
}

func judgeClock(api apiFacts) verdict {
	const (
		noticeable = 30 * time.Second
		// A cluster dates new certificates back by this much, so a clock that is further behind refuses them.
		harmful = 5 * time.Minute
		fix     = "keep the time with NTP (`timedatectl set-ntp true`), here and on the control plane"
	)

	switch {
	case api.host == "":
		return skipped("there is no cluster to ask")
	case api.skew == nil:
		return skipped("the API server has not told the time")
	}

	side := "ahead of"
	if *api.skew < 0 {
		side = "behind"
	}

	switch skew := api.skew.Abs(); {
	case skew > harmful:
		return failed("the clock is about %.0f minutes %s the API server's", skew.Minutes(), side).fix(fix)
	case skew > noticeable:
		return warning("the clock is more than %s %s the API server's", noticeable, side).fix(fix)
	default:
		return ok("the clock is within %s of the API server's", noticeable)
	}
}
