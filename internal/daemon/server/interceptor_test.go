package server

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/daemon/redact"
	"github.com/keelson-project/keelson/internal/platform/pki"
	"github.com/keelson-project/keelson/resources/k8s"
)

func asRole(ctx context.Context, role pki.Role) context.Context {
	return peer.NewContext(ctx, &peer.Peer{Addr: caller{name: "someone", role: role}})
}

// fakeStream encodes what is sent, as gRPC does.
type fakeStream struct {
	grpc.ServerStream

	ctx     context.Context
	request proto.Message
	sent    []byte
}

func (w *fakeStream) Context() context.Context { return w.ctx }

func (w *fakeStream) RecvMsg(request any) error {
	proto.Merge(request.(proto.Message), w.request)

	return nil
}

func (w *fakeStream) SendMsg(response any) (err error) {
	w.sent, err = proto.Marshal(response.(proto.Message))

	return err
}

func TestErrorsAreRedactedUnlessTheyEchoTheRequest(t *testing.T) {
	const secret = "hunter2hunter2"

	s := New(Node{Secrets: &redact.Redactor{}}, nil, zap.NewNop())
	s.node.Secrets.Learn(k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{BootstrapToken: secret}))

	fail := func(method string, code codes.Code) string {
		return status.Convert(s.intercept(nil, &fakeStream{ctx: asRole(t.Context(), pki.Operator)}, &grpc.StreamServerInfo{FullMethod: method},
			func(any, grpc.ServerStream) error { return status.Error(code, "says "+secret) })).Message()
	}

	assert.Equal(t, "says ***", fail(keelsonv1.NodeService_ControlService_FullMethodName, codes.Aborted))
	assert.Equal(t, "says ***", fail(keelsonv1.NodeService_Explain_FullMethodName, codes.NotFound))
	assert.Equal(t, "says "+secret, fail(keelsonv1.NodeService_Explain_FullMethodName, codes.InvalidArgument))
	assert.Equal(t, "says "+secret, fail("/cosi.resource.State/Get", codes.NotFound))
}

func TestInvalidUTF8DoesNotFailAResponse(t *testing.T) {
	for _, showSecrets := range []bool{false, true} {
		stream := &fakeStream{ctx: asRole(t.Context(), pki.Admin), request: &keelsonv1.ApplyRequest{ShowSecrets: showSecrets}}

		require.NoError(t, New(Node{Secrets: &redact.Redactor{}}, nil, zap.NewNop()).intercept(nil, stream,
			&grpc.StreamServerInfo{FullMethod: keelsonv1.NodeService_Apply_FullMethodName}, func(_ any, call grpc.ServerStream) error {
				require.NoError(t, call.RecvMsg(&keelsonv1.ApplyRequest{}))

				return call.SendMsg(&keelsonv1.ApplyResponse{Message: "caf\xe9", Plan: &keelsonv1.Plan{Files: []string{"caf\xe9.yaml"}}})
			}))
		assert.Contains(t, string(stream.sent), "caf\ufffd.yaml")
	}
}

func TestReadersCannotBlockAnAdminsReport(t *testing.T) {
	limiter := newReportLimiter()

	for range maxReports {
		_, err := limiter.acquire(asRole(t.Context(), pki.Reader))
		require.NoError(t, err)
	}

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()

	_, err := limiter.acquire(asRole(cancelled, pki.Operator))
	assert.Equal(t, codes.Canceled, status.Code(err))

	_, err = limiter.acquire(asRole(t.Context(), pki.Admin))
	assert.NoError(t, err)
}
