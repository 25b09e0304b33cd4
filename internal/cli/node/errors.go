package node

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"regexp"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/pkg/client"
)

// These mean that the local agent is down or hung. They are never returned for a remote node.
var (
	errNotRunning = errors.New("keelsond is not running")
	errNoAnswer   = errors.New("keelsond does not answer")
)

// agentDown returns which of those errors err is, or nil.
func agentDown(err error) error {
	for _, down := range []error{errNotRunning, errNoAnswer} {
		if errors.Is(err, down) {
			return down
		}
	}

	return nil
}

// certificateError is a connection failure that a retry cannot fix.
type certificateError struct{ error }

// transportError matches gRPC's own Unavailable errors, as opposed to those that the agent sends.
var transportError = regexp.MustCompile(`^(connection error|error reading from server|closing transport|transport is closing|write (tcp|unix) )`)

// translate turns a gRPC error into a message with a remedy. Other errors are returned unchanged.
func (p peer) translate(ctx context.Context, agent *client.Client, err error) error {
	failure, ok := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err)
	if !ok {
		return err
	}

	switch reply := failure.GRPCStatus(); {
	case reply.Code() == codes.Canceled && ctx.Err() != nil:
		return errors.New("interrupted; the operation may continue on the node, so check `keelson status`")
	case reply.Code() == codes.Unavailable:
		return p.diagnose(ctx, agent, reply.Message())
	case reply.Code() == codes.Unimplemented:
		return fmt.Errorf("the agent at %s does not support this call; upgrade keelsond there", p.address)
	case reply.Code() == codes.ResourceExhausted && strings.Contains(reply.Message(), "larger than max"):
		return fmt.Errorf("the request exceeds the agent's size limit (%s); send a smaller one", strings.TrimPrefix(reply.Message(), "grpc: "))
	default:
		return errors.New(strings.Replace(err.Error(), failure.Error(), reply.Message(), 1))
	}
}

// diagnose connects again to get a typed error, because gRPC keeps only its text.
func (p peer) diagnose(ctx context.Context, agent *client.Client, message string) error {
	ctx, cancel := clock.WithTimeout(ctx, 3*time.Second)
	defer cancel()

	err := agent.Probe(ctx)

	if p.config != nil {
		if refusal := p.certificateFailure(err); refusal != nil {
			return certificateError{refusal}
		}
	}

	switch {
	case err == nil && !transportError.MatchString(message):
		return errors.New(message)
	case err == nil:
		return fmt.Errorf("the connection to %s broke; if keelsond has just restarted, try again", p.address)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return fmt.Errorf("%s closed the connection immediately; you may have too many connections open, so check keelsond's log", p.address)
	case p.config != nil:
		return p.networkFailure(err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("no permission to use %s; run this as root, or join the group keelson for read access", p.address)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w: nothing listens on %s; start it with `systemctl start keelson`, or give its --socket", errNotRunning, p.address)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("%w on %s; run `systemctl restart keelson`, which leaves the kubelet running", errNoAnswer, p.address)
	default:
		return fmt.Errorf("%w; check --socket", err)
	}
}

func (p peer) networkFailure(err error) error {
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)

	switch {
	case isLookup:
		return fmt.Errorf("no address was found for %s; check --node", lookup.Name)
	case notTLS:
		return fmt.Errorf("%s does not speak TLS; give --node the port of keelsond's --listen", p.address)
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("nothing listens on %s; check that keelsond runs there, with --listen on that port", p.address)
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s does not answer; check that the node is up, and that no firewall blocks the port", p.address)
	default:
		return fmt.Errorf("%w; check --node", err)
	}
}

// certificateFailure is nil unless one side has refused the other's certificate.
func (p peer) certificateFailure(err error) error {
	own := p.config.TLS.Certificates[0].Leaf
	wrongName, isWrongName := errors.AsType[x509.HostnameError](err)
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	_, isRefused := errors.AsType[*tls.CertificateVerificationError](err)

	switch alert := fmt.Sprint(err); {
	case time.Now().After(own.NotAfter):
		return fmt.Errorf("your certificate expired on %s; make a new client config with `keelson pki client`", own.NotAfter.Format(timeWithZone))
	case isWrongName:
		return fmt.Errorf("%w; use one of its names, or add this one with `keelson pki init --host`", wrongName)
	case isInvalid && invalid.Reason == x509.Expired:
		return fmt.Errorf("the certificate of %s has expired or is not valid yet (validity: %s to %s); check this machine's clock, or renew it with `keelson pki init`",
			p.address, invalid.Cert.NotBefore.Format(timeWithZone), invalid.Cert.NotAfter.Format(timeWithZone))
	case isRefused:
		return fmt.Errorf("the certificate of %s is not a server certificate from the CA in your client config; check --node and --client-config", p.address)
	case strings.Contains(alert, "remote error: tls: expired certificate"):
		return fmt.Errorf("according to the clock of %s, your certificate has expired or is not valid yet; check that clock", p.address)
	case strings.Contains(alert, "remote error: tls:") && strings.Contains(alert, "certificate"):
		return fmt.Errorf("%s does not accept your certificate; make one with `keelson pki client`, from the CA in its --pki-dir", p.address)
	default:
		return nil
	}
}
