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

	"github.com/keelson-project/keelson/pkg/client"
)

// errNotRunning is in the error when this machine has no agent to talk to. It never is for another machine.
var errNotRunning = errors.New("keelsond is not running")

// certificateError is a failure to connect that no waiting will cure.
type certificateError struct{ error }

// transportWords tell gRPC's own Unavailable from one that the agent has sent.
var transportWords = regexp.MustCompile(`^(connection error|error reading from server|closing transport|transport is closing|write (tcp|unix) )`)

// explain turns an error of gRPC's into plain words, and leaves others alone.
func (p peer) explain(ctx context.Context, agent *client.Client, err error) error {
	failure, ok := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err)
	if !ok {
		return err
	}

	switch reply := failure.GRPCStatus(); {
	case reply.Code() == codes.Canceled && ctx.Err() != nil:
		return errors.New("interrupted; what the node has begun may go on, and `keelson status` shows it")
	case reply.Code() == codes.Unavailable:
		return p.diagnose(ctx, agent, reply.Message())
	case reply.Code() == codes.Unimplemented:
		return fmt.Errorf("the agent at %s does not know that call; upgrade keelsond there", p.address)
	case reply.Code() == codes.ResourceExhausted && strings.Contains(reply.Message(), "larger than max"):
		return fmt.Errorf("the request is over the agent's limit on size (%s); send less", strings.TrimPrefix(reply.Message(), "grpc: "))
	default:
		return errors.New(strings.Replace(err.Error(), failure.Error(), reply.Message(), 1))
	}
}

// diagnose connects again, since gRPC keeps only the text of its reason.
func (p peer) diagnose(ctx context.Context, agent *client.Client, said string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()

	err := agent.Probe(ctx)

	if p.config != nil {
		if refusal := p.certificateFault(err); refusal != nil {
			return certificateError{refusal}
		}
	}

	switch {
	case err == nil && !transportWords.MatchString(said):
		return errors.New(said)
	case err == nil:
		return fmt.Errorf("the connection to %s broke; if keelsond has just restarted, try again", p.address)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return fmt.Errorf("%s hangs up at once; you may have too many connections open, and keelsond's log says if so", p.address)
	case p.config != nil:
		return p.networkFault(err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("no permission to use %s; run this as root, or as a member of the group keelson to read", p.address)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w: nothing listens on %s; start it with `systemctl start keelson`, or give its --socket", errNotRunning, p.address)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("keelsond does not answer on %s; `systemctl restart keelson` replaces it, and leaves the kubelet running", p.address)
	default:
		return fmt.Errorf("%w; check --socket", err)
	}
}

func (p peer) networkFault(err error) error {
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	_, isOther := errors.AsType[tls.RecordHeaderError](err)

	switch {
	case isLookup:
		return fmt.Errorf("no address was found for %s; check --node", lookup.Name)
	case isOther:
		return fmt.Errorf("%s does not speak TLS; give --node the port of keelsond's --listen", p.address)
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("nothing listens on %s; check that keelsond runs there, with --listen on that port", p.address)
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s does not answer; check that the node is up, and that no firewall is in the way", p.address)
	default:
		return fmt.Errorf("%w; check --node", err)
	}
}

// certificateFault is nil unless one side has refused the other's certificate.
func (p peer) certificateFault(err error) error {
	const day = "2006-01-02 15:04 MST"

	own := p.config.TLS.Certificates[0].Leaf
	wrongName, isWrongName := errors.AsType[x509.HostnameError](err)
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	_, isRefused := errors.AsType[*tls.CertificateVerificationError](err)

	switch alert := fmt.Sprint(err); {
	case time.Now().After(own.NotAfter):
		return fmt.Errorf("your certificate expired on %s; make a new client config with `keelson pki client`", own.NotAfter.Format(day))
	case isWrongName:
		return fmt.Errorf("%w; use one of its names, or add this one with `keelson pki init --host`", wrongName)
	case isInvalid && invalid.Reason == x509.Expired:
		return fmt.Errorf("the certificate of %s has expired or is not valid yet: it holds from %s to %s; check this machine's clock, or renew it with `keelson pki init`",
			p.address, invalid.Cert.NotBefore.Format(day), invalid.Cert.NotAfter.Format(day))
	case isRefused:
		return fmt.Errorf("the certificate of %s is not a server's from the CA in your client config; check --node and --client-config", p.address)
	case strings.Contains(alert, "remote error: tls: expired certificate"):
		return fmt.Errorf("by the clock of %s, your certificate has expired or is not valid yet; check that clock", p.address)
	case strings.Contains(alert, "remote error: tls:") && strings.Contains(alert, "certificate"):
		return fmt.Errorf("%s does not accept your certificate; make one with `keelson pki client`, from the CA in its --pki-dir", p.address)
	default:
		return nil
	}
}
