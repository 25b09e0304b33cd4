package server_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/platform/pki"
	"github.com/keelson-project/keelson/resources/k8s"
)

// call sends one request to a method of any kind, and returns the error of its first response.
func call(ctx context.Context, conn *grpc.ClientConn, method string, request proto.Message) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
	if err != nil {
		return err
	}

	if err := stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) {
		return err
	}

	return stream.RecvMsg(&emptypb.Empty{})
}

// minRoles reads the roles of NodeService from the manual, so the manual is tested too. NoRole means nobody.
func minRoles(t *testing.T) map[string]pki.Role {
	minRole := map[string]pki.Role{}

	for service, methods := range map[string]string{
		"cosi.resource.State": "Get List Watch", "grpc.health.v1.Health": "Check List Watch",
		"grpc.reflection.v1.ServerReflection": "ServerReflectionInfo", "grpc.reflection.v1alpha.ServerReflection": "ServerReflectionInfo",
	} {
		for method := range strings.FieldsSeq(methods) {
			minRole["/"+service+"/"+method] = pki.Reader
		}
	}

	for method := range strings.FieldsSeq("Create Update Destroy Teardown TeardownAndDestroy") {
		minRole["/cosi.resource.State/"+method] = pki.NoRole
	}

	page, err := os.ReadFile("../../../docs/security.md")
	require.NoError(t, err)

	for _, method := range nodeMethods() {
		row := regexp.MustCompile("(?m)^\\| (reader|operator|admin) \\|[^|]*`" + string(method.Name()) + "`").FindSubmatch(page)
		require.NotNil(t, row, "the roles in docs/security.md lack %s", method.Name())

		minRole[nodeMethod(method)], _ = pki.ParseRole(string(row[1]))
	}

	return minRole
}

func nodeMethods() (all []protoreflect.MethodDescriptor) {
	methods := keelsonv1.File_keelson_v1_node_proto.Services().Get(0).Methods()
	for i := range methods.Len() {
		all = append(all, methods.Get(i))
	}

	return all
}

func nodeMethod(method protoreflect.MethodDescriptor) string {
	return "/keelson.v1.NodeService/" + string(method.Name())
}

func TestEveryMethodAgainstEveryCaller(t *testing.T) {
	f, elsewhere := newFixture(t), newFixture(t)

	serverPair, err := f.authority.WriteServer(t.TempDir(), []string{"127.0.0.1"}, time.Hour)
	require.NoError(t, err)

	oldTLS := f.clientTLS(f.pair("old", pki.Admin, time.Hour))
	oldTLS.MaxVersion = tls.VersionTLS12

	const unauthenticated = pki.Role(-1)

	// A request that cannot be decoded passes authorization, but its handler does nothing.
	garbled := &emptypb.Empty{}
	garbled.ProtoReflect().SetUnknown([]byte{0xff})

	for name, caller := range map[string]struct {
		conn *grpc.ClientConn
		role pki.Role
	}{
		"the socket's owner":     {f.local(), pki.Admin},
		"admin":                  {f.as("a", pki.Admin), pki.Admin},
		"operator":               {f.as("o", pki.Operator), pki.Operator},
		"reader":                 {f.as("r", pki.Reader), pki.Reader},
		"an unknown role":        {f.as("root", pki.NoRole), pki.NoRole},
		"no certificate":         {f.dialTLS(f.clientTLS(pki.Pair{})), unauthenticated},
		"a foreign admin":        {f.dialTLS(f.clientTLS(elsewhere.pair("a", pki.Admin, time.Hour))), unauthenticated},
		"an expired admin":       {f.dialTLS(f.clientTLS(f.pair("a", pki.Admin, -time.Minute))), unauthenticated},
		"a server's certificate": {f.dialTLS(f.clientTLS(serverPair)), unauthenticated},
		"an admin with TLS 1.2":  {f.dialTLS(oldTLS), unauthenticated},
	} {
		for method, minRole := range minRoles(t) {
			switch err := call(f.ctx(), caller.conn, method, garbled); {
			case caller.role == unauthenticated:
				assert.Equal(t, codes.Unavailable, status.Code(err), "%s, %s: %v", name, method, err)
			case minRole == pki.NoRole || caller.role < minRole:
				assert.Equal(t, codes.PermissionDenied, status.Code(err), "%s, %s: %v", name, method, err)
			default:
				assert.ErrorContains(t, err, "failed to unmarshal", "%s, %s", name, method)
			}
		}
	}
}

func TestOnlyAdminsMayAskForSecrets(t *testing.T) {
	f, asked := newFixture(t), 0
	operator := f.as("olga", pki.Operator)

	for _, method := range nodeMethods() {
		if field := method.Input().Fields().ByName("show_secrets"); field != nil {
			request := dynamicpb.NewMessage(method.Input())
			request.Set(field, protoreflect.ValueOfBool(true))

			assert.ErrorContains(t, call(f.ctx(), operator, nodeMethod(method), request), `needs the role admin, but "olga" has the role operator`, method.Name())

			asked++
		}
	}

	assert.GreaterOrEqual(t, asked, 4)
	assert.Equal(t, asked, f.log.FilterMessage("refused a call").Len())
}

func TestCallersAreKnownByName(t *testing.T) {
	f := newFixture(t)

	me, err := user.Current()
	require.NoError(t, err)

	local, err := keelsonv1.NewNodeServiceClient(f.local()).Version(f.ctx(), nil)
	require.NoError(t, err)
	assert.Regexp(t, `^(.+ as )?`+me.Username+`$`, local.GetCaller())

	remote, err := keelsonv1.NewNodeServiceClient(f.as("alice", pki.Operator)).Version(f.ctx(), nil)
	require.NoError(t, err)
	assert.Equal(t, "alice operator", remote.GetCaller()+" "+remote.GetRole())
}

func TestRenewedFilesNeedNoRestart(t *testing.T) {
	f := newFixture(t)
	version := func(config *tls.Config) error {
		return call(f.ctx(), f.dialTLS(config), keelsonv1.NodeService_Version_FullMethodName, &emptypb.Empty{})
	}
	old := f.clientTLS(f.pair("a", pki.Admin, time.Hour))

	t.Log("A key that does not match its certificate leaves the previous pair in use")
	require.NoError(t, os.WriteFile(filepath.Join(f.pkiDir, pki.ServerKeyFile), f.pair("a", pki.Admin, time.Hour).Key, 0o600))
	require.NoError(t, version(old))

	_, err := f.TLS.Check()
	require.ErrorContains(t, err, "server.crt with its key")

	t.Log("A new CA replaces the old one, and the daemon has no CA key")
	require.NoError(t, os.Remove(filepath.Join(f.pkiDir, pki.CAKeyFile)))

	f.authority, err = pki.CreateAuthority(t.TempDir())
	require.NoError(t, err)
	_, err = f.authority.WriteServer(f.pkiDir, []string{"127.0.0.1"}, time.Hour)
	require.NoError(t, err)

	renewed := f.clientTLS(f.pair("a", pki.Admin, time.Hour))
	require.NoError(t, version(renewed))

	old.RootCAs = renewed.RootCAs
	assert.Equal(t, codes.Unavailable, status.Code(version(old)))
}

func TestAWatchEndsWithItsCertificate(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	stream := f.watch(f.ctx(), f.dialTLS(f.clientTLS(f.pair("brief", pki.Reader, 5*time.Second))))

	_, err := stream.Recv()
	assert.Equal(t, codes.Unavailable, status.Code(err))
}

func TestACallForAnotherNodeIsRefused(t *testing.T) {
	f := newFixture(t)
	put(f, k8s.NewNodename(k8s.NodenameSpec{Nodename: "here"}))

	for node, want := range map[string]codes.Code{"127.0.0.1": codes.OK, f.address: codes.OK, "192.0.2.7": codes.InvalidArgument} {
		_, err := cosiapi.NewStateClient(f.as("r", pki.Reader)).Get(metadata.AppendToOutgoingContext(f.ctx(), "node", node),
			&cosiapi.GetRequest{Namespace: k8s.Namespace, Type: k8s.NodenameType, Id: k8s.NodenameID})
		assert.Equal(t, want, status.Code(err), node)
	}
}
