package service

import (
	"slices"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// checkCertificates returns which certificate a healthy kubelet is still waiting for.
// It calls failure, which reads the log, only if that is the client certificate.
func checkCertificates(l *launch.Launch, credentials files.Credentials, failure func() (reason.Code, string)) error {
	switch expires := credentials.ClientExpires; {
	case !l.Registers():
		return nil
	case expires.IsZero():
		code, detail := failure()

		return reason.With(code, reconcile.Waiting("the cluster at %s to issue a client certificate%s", l.Secrets.Endpoint, detail))
	case expires.Before(time.Now()) && l.Secrets.BootstrapToken == "":
		return reason.With(reason.CertificateExpired, reconcile.Waiting("a new token in cluster.token: the client certificate expired on %s", expires.Format(time.DateTime)))
	case expires.Before(time.Now()):
		_, detail := failure()

		return reason.With(reason.CertificateExpired, reconcile.Waiting("a new client certificate, as the last one expired on %s%s", expires.Format(time.DateTime), detail))
	case l.Settings.ServerTLSBootstrap && l.Settings.TLSCertFile == "" && credentials.ServingExpires.Before(time.Now()):
		return reconcile.Waiting("a serving certificate: nobody has approved the request, so logs and exec fail; see `kubectl get csr` and `kubectl certificate approve`")
	default:
		return nil
	}
}

// requestFailure finds in the kubelet's log why its last certificate request failed. The detail is empty or starts with a colon.
func requestFailure(log []logformat.Entry) (code reason.Code, detail string) {
	for _, entry := range slices.Backward(log) {
		_, cause, found := strings.Cut(entry.Text, "cannot create certificate signing request: ")

		switch cause, _, _ = strings.Cut(cause, " logger="); {
		case !found:
		case strings.Contains(cause, "Unauthorized"):
			return reason.CertificateRefused, ": the cluster refuses the bootstrap token; put a new token in cluster.token"
		case strings.HasPrefix(cause, "Post "): // net/http's prefix for a request that got no response
			return reason.CertificatePending, ": " + truncate(cause)
		default:
			return reason.CertificateRefused, ": " + truncate(cause)
		}
	}

	return reason.CertificatePending, ""
}
