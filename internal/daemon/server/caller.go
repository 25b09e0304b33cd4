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

// caller is who is at the other end of a connection. It stands in as the connection's remote
// address, which gRPC hands to every call. The zero value may do nothing.
type caller struct {
	// name is such as "root", "alice as root" or a certificate's common name.
	name string
	role pki.Role
	// from is a process or an address.
	from string
	// expires is when its certificate does, and zero on the socket.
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

// callerName says who has made a call, for the record: "root", "alice as root", or a certificate's common name.
func callerName(ctx context.Context) string { return callerOf(ctx).name }

func certified(certificate *x509.Certificate, from net.Addr) caller {
	return caller{
		name: fmt.Sprintf("%.64s", cmp.Or(certificate.Subject.CommonName, "serial "+certificate.SerialNumber.Text(16))),
		role: pki.RoleOf(certificate), from: from.String(), expires: certificate.NotAfter,
	}
}

// needs returns the refusal of something, unless the caller has this role.
func (c caller) needs(role pki.Role, what string) error {
	if c.role >= role {
		return nil
	}

	remedy := "run this as root"
	if !c.expires.IsZero() {
		remedy = "use a certificate from `keelson pki client --role " + role.String() + "`"
	}

	return status.Errorf(codes.PermissionDenied, "%s needs the role %s, and that of %q is %s; %s", what, role, c.name, c.role, remedy)
}
