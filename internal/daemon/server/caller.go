package server

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/keelson-project/keelson/internal/platform/pki"
)

// caller is the authenticated client of a connection. It implements net.Addr, because gRPC passes
// the remote address to every call. The zero value has no permissions.
type caller struct {
	// name is recorded in logs and revisions: "root", "alice as root" or a certificate's common name.
	name string
	role pki.Role
	// from is a process ID or a network address.
	from string
	// expires is when the client certificate expires. It is zero on the Unix socket.
	expires time.Time
}

func (c caller) Network() string { return "keelson" }
func (c caller) String() string  { return c.name }

func callerOf(ctx context.Context) caller {
	var who caller
	if p, ok := peer.FromContext(ctx); ok {
		who, _ = p.Addr.(caller)
	}

	return who
}

func remoteCaller(certificate *x509.Certificate, from net.Addr) caller {
	return caller{
		name: fmt.Sprintf("%.64s", cmp.Or(certificate.Subject.CommonName, "serial "+certificate.SerialNumber.Text(16))),
		role: pki.RoleOf(certificate), from: from.String(), expires: certificate.NotAfter,
	}
}

// require returns PermissionDenied unless the caller has at least this role.
func (c caller) require(role pki.Role, action string) error {
	if c.role >= role {
		return nil
	}

	remedy := "run this as root"
	if !c.expires.IsZero() {
		remedy = "use a certificate from `keelson pki client --role " + role.String() + "`"
	}

	return status.Errorf(codes.PermissionDenied, "%s needs the role %s, but %q has the role %s; %s", action, role, c.name, c.role, remedy)
}
