package nodecheck

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strconv"
	"time"

	"k8s.io/utils/ptr"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/resources/k8s"
)

// checkAPI connects as the API server does for logs and exec. A node may not read logs, so the most that it
// can get is 403. That shows that the kubelet serves TLS, accepts the cluster's CA, and can authorize a request.
func (t target) checkAPI(ctx context.Context) Result {
	s := nodestate.Read(ctx, t.State)
	address := net.JoinHostPort(t.advertisedHost(s.Node), strconv.Itoa(int(t.Settings.Port)))

	switch {
	case !ptr.Deref(t.Settings.EnableServer, true):
		return warning("enableServer is false, so kubectl logs and exec do not work")
	case t.Settings.ServerTLSBootstrap && t.Settings.TLSCertFile == "" && s.Service.ServingCertificateExpires.Before(time.Now()):
		return limited(warning("kubectl logs and exec do not work until the kubelet's serving certificate is approved; see `kubectl get csr`"))
	}

	// Without the API server, the kubelet could not authorize the request.
	config := &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS12}
	if pair, err := tls.LoadX509KeyPair(t.CertificateFile, t.CertificateFile); err == nil && t.Registers() && s.Connected() {
		config.Certificates = []tls.Certificate{pair}
	}

	response, err := get(ctx, &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}, "https://"+address+"/containerLogs/", nil, 5*time.Second)

	switch {
	case err != nil:
		return failed("kubectl logs and exec cannot reach the kubelet at %s: %w", address, err)
	case response.code == http.StatusUnauthorized && config.Certificates != nil:
		return failed("the kubelet at %s does not accept client certificates from the cluster's CA, so kubectl logs and exec fail", address)
	case response.code >= http.StatusInternalServerError:
		return failed("the kubelet at %s answers %v, so kubectl logs and exec fail", address, response)
	case !ptr.Deref(t.Settings.EnableDebuggingHandlers, true):
		return warning("enableDebuggingHandlers is false, so kubectl logs and exec do not work")
	default:
		return ok("the kubelet answers at %s, with logs and exec enabled", address)
	}
}

// advertisedHost is the address at which the cluster expects the kubelet. A standalone one may listen on any.
func (t target) advertisedHost(node k8s.NodeStatusSpec) string {
	for _, address := range node.Addresses {
		if address.Type == "InternalIP" && !node.Stale {
			return address.Address
		}
	}

	if given := t.NodeIPs(); t.Registers() && len(given) > 0 {
		return given[0].String()
	} else if net.ParseIP(t.Settings.Address).IsUnspecified() {
		return "127.0.0.1"
	}

	return cmp.Or(t.Settings.Address, "127.0.0.1")
}

// checkHeartbeat reads the Lease, and takes the periods from the settings: measuring them would take minutes.
// Preflight refuses bad periods, so here they have been forced, and are only a warning.
func (t target) checkHeartbeat(ctx context.Context) Result {
	const slack = 10 * time.Second

	s := nodestate.Read(ctx, t.State)
	if !t.Registers() {
		return skipped("a standalone node sends none")
	} else if !s.Live() {
		return failed("the node cannot reach %s", cmp.Or(s.Node.StaleReason, "the API server"))
	}

	renewed, err := t.LeaseRenewed(ctx)
	age, period := time.Since(renewed), time.Duration(t.Settings.NodeLeaseDurationSeconds)*time.Second/4

	switch faults := t.HeartbeatFaults(); {
	case apierrors.IsNotFound(err) && s.Connected() && !clock.SlowdownOf(ctx).Exceeds(time.Since(s.Service.Started)-period, slack):
		return warning("the Node has just registered, and the kubelet has not created its Lease yet")
	case err != nil:
		return failed("the node's Lease cannot be read from %w", err)
	case renewed.Before(s.Service.Started) || clock.SlowdownOf(ctx).Exceeds(age-period, slack):
		return failed("the kubelet has not renewed its Lease for %s; see `keelson logs`", age.Round(time.Second))
	case !s.Connected():
		return failed("the cluster receives no status from the Node; see `keelson logs`")
	case len(faults) > 0:
		return warning("%s", faults[0].Message)
	default:
		return ok("the Lease was renewed %s ago, and is due every %s", age.Round(time.Second), period)
	}
}
