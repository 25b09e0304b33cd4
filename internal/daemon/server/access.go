package server

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"sync"
	"time"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/platform/pki"
)

// rule says who may call a method. The zero value denies everyone.
type rule struct {
	minRole pki.Role
	// mutating is set if the call changes the node. Every such call is logged.
	mutating bool
}

func reads(minRole pki.Role) rule   { return rule{minRole: minRole} }
func mutates(minRole pki.Role) rule { return rule{minRole: minRole, mutating: true} }

// rules has an entry for every method; docs/security.md has the same table. In addition, sensitive
// resources and requests with show_secrets require the admin role.
var rules = sync.OnceValue(func() map[string]rule {
	return map[string]rule{
		keelsonv1.NodeService_Version_FullMethodName: reads(pki.Reader),
		keelsonv1.NodeService_Status_FullMethodName:  reads(pki.Reader),
		keelsonv1.NodeService_Graph_FullMethodName:   reads(pki.Reader),
		keelsonv1.NodeService_Explain_FullMethodName: reads(pki.Reader),
		keelsonv1.NodeService_History_FullMethodName: reads(pki.Reader),
		keelsonv1.NodeService_Events_FullMethodName:  reads(pki.Reader),

		keelsonv1.NodeService_Logs_FullMethodName:           reads(pki.Operator),
		keelsonv1.NodeService_CheckNode_FullMethodName:      mutates(pki.Operator),
		keelsonv1.NodeService_ControlService_FullMethodName: mutates(pki.Operator),
		keelsonv1.NodeService_Pause_FullMethodName:          mutates(pki.Operator),
		keelsonv1.NodeService_Resume_FullMethodName:         mutates(pki.Operator),
		keelsonv1.NodeService_Drain_FullMethodName:          mutates(pki.Operator),
		keelsonv1.NodeService_Uncordon_FullMethodName:       mutates(pki.Operator),

		keelsonv1.NodeService_Diff_FullMethodName:         reads(pki.Admin),
		keelsonv1.NodeService_Apply_FullMethodName:        mutates(pki.Admin),
		keelsonv1.NodeService_Confirm_FullMethodName:      mutates(pki.Admin),
		keelsonv1.NodeService_Join_FullMethodName:         mutates(pki.Admin),
		keelsonv1.NodeService_Adopt_FullMethodName:        mutates(pki.Admin),
		keelsonv1.NodeService_UndoAdoption_FullMethodName: mutates(pki.Admin),
		keelsonv1.NodeService_Reset_FullMethodName:        mutates(pki.Admin),

		cosiapi.State_Get_FullMethodName:   reads(pki.Reader),
		cosiapi.State_List_FullMethodName:  reads(pki.Reader),
		cosiapi.State_Watch_FullMethodName: reads(pki.Reader),

		cosiapi.State_Create_FullMethodName:             {},
		cosiapi.State_Update_FullMethodName:             {},
		cosiapi.State_Destroy_FullMethodName:            {},
		cosiapi.State_Teardown_FullMethodName:           {},
		cosiapi.State_TeardownAndDestroy_FullMethodName: {},

		grpc_health_v1.Health_Check_FullMethodName: reads(pki.Reader),
		grpc_health_v1.Health_List_FullMethodName:  reads(pki.Reader),
		grpc_health_v1.Health_Watch_FullMethodName: reads(pki.Reader),

		grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName:      reads(pki.Reader),
		grpc_reflection_v1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: reads(pki.Reader),
	}
})

func (r rule) authorize(who caller, method string) error {
	if r.minRole == pki.NoRole {
		return status.Errorf(codes.PermissionDenied, "%s is not allowed: resources are read-only; change the config instead", method)
	}

	return who.require(r.minRole, method)
}

// caller is the authenticated client of a connection. It implements net.Addr, because gRPC passes
// the remote address to every call. The zero value has no permissions.
type caller struct {
	// name is recorded in logs and revisions: "root", "alice as root" or a certificate's common name.
	name string
	role pki.Role
	// from is a process ID or a network address.
	from string
	// certificate, and the time when it expires, are unset on the Unix socket.
	certificate *x509.Certificate
	expires     time.Time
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
		role: pki.RoleOf(certificate), from: from.String(), certificate: certificate, expires: certificate.NotAfter,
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
