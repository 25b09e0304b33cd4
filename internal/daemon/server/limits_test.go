package server_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/platform/pki"
	"github.com/keelson-project/keelson/resources/k8s"
)

// watch returns once the watch has begun.
func (f *fixture) watch(ctx context.Context, conn *grpc.ClientConn) cosiapi.State_WatchClient {
	stream, err := cosiapi.NewStateClient(conn).Watch(ctx, &cosiapi.WatchRequest{Namespace: k8s.Namespace, Type: k8s.NodenameType})
	require.NoError(f.t, err)

	_, err = stream.Recv()
	require.NoError(f.t, err)

	return stream
}

func (f *fixture) ping(conn *grpc.ClientConn) error {
	return call(f.ctx(), conn, keelsonv1.NodeService_Version_FullMethodName, &emptypb.Empty{})
}

func TestInvalidQueriesAreRejected(t *testing.T) {
	f := newFixture(t)
	reader := f.as("r", pki.Reader)
	label := func(op cosiapi.LabelTerm_Operation, values ...string) []*cosiapi.LabelQuery {
		return []*cosiapi.LabelQuery{{Terms: []*cosiapi.LabelTerm{{Key: "a", Op: op, Value: values}}}}
	}

	put(f, k8s.NewNodename(k8s.NodenameSpec{}))

	for _, c := range []struct {
		wantErr, namespace, kind, id string
		labels                       []*cosiapi.LabelQuery
	}{
		{wantErr: "unknown type", namespace: "elsewhere"},
		{wantErr: "unknown type", kind: "Others.example.com"},
		{wantErr: "EQUAL of the label", labels: label(cosiapi.LabelTerm_EQUAL)},
		{wantErr: "LTE_NUMERIC of the label", labels: label(cosiapi.LabelTerm_LTE_NUMERIC)},
		{wantErr: "unsupported label query operator", labels: label(99, "x")},
		{wantErr: "may have 64 terms", labels: label(cosiapi.LabelTerm_IN, make([]string, 64)...)},
		{wantErr: "too large", id: "a{1000}b{1000}"},
		{wantErr: "too large", id: strings.Repeat("a", 257)},
		{wantErr: "failed to compile", id: "("},
		{id: `^node\w{1,9}$`},
	} {
		namespace, kind, id := k8s.Namespace+c.namespace, k8s.NodenameType+c.kind, &cosiapi.IDQuery{Regexp: c.id}

		for _, err := range []error{
			call(f.ctx(), reader, cosiapi.State_List_FullMethodName, &cosiapi.ListRequest{Namespace: namespace, Type: kind, Options: &cosiapi.ListOptions{LabelQuery: c.labels, IdQuery: id}}),
			call(f.ctx(), reader, cosiapi.State_Watch_FullMethodName, &cosiapi.WatchRequest{Namespace: namespace, Type: kind, Options: &cosiapi.WatchOptions{LabelQuery: c.labels, IdQuery: id}}),
		} {
			if c.wantErr == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.wantErr)
			}
		}
	}
}

func TestAPanicEndsOnlyItsCall(t *testing.T) {
	f := newFixture(t)
	conn := f.local()

	// The fixture has no dependency graph, so this call panics.
	assert.Equal(t, codes.Internal, status.Code(call(f.ctx(), conn, keelsonv1.NodeService_Graph_FullMethodName, &emptypb.Empty{})))
	assert.NoError(t, f.ping(conn))
	f.openCalls(0)
}

func TestOnlyAdminsMaySendLargeRequests(t *testing.T) {
	f := newFixture(t)

	for role, largest := range map[pki.Role]int{pki.Operator: 16 << 10, pki.Admin: 16 << 20} {
		for size, want := range map[int]codes.Code{largest - 10: codes.NotFound, largest: codes.ResourceExhausted} {
			_, err := healthv1.NewHealthClient(f.as("someone", role)).Check(f.ctx(), &healthv1.HealthCheckRequest{Service: strings.Repeat("x", size)})
			assert.Equal(t, want, status.Code(err), "%s, %d bytes", role, size)
		}
	}
}

func TestOpenCallsAreLimitedButNeverLockAnAdminOut(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(f.ctx())
	first, second := f.as("first", pki.Reader), f.as("second", pki.Operator)

	for range 1024 {
		f.watch(ctx, first)
	}

	require.ErrorContains(t, f.ping(first), `"first" has 1024 open calls`)
	require.ErrorContains(t, f.ping(f.as("first", pki.Reader)), `"first" has 1024 open calls`, "on another connection")

	// These never send their request.
	for range 1024 {
		_, err := second.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, cosiapi.State_Get_FullMethodName)
		require.NoError(t, err)
	}

	f.openCalls(2048)

	err := f.ping(f.as("third", pki.Reader))
	require.ErrorContains(t, err, "the limit for non-admin clients")
	assert.Equal(t, codes.ResourceExhausted, status.Code(err))
	require.NoError(t, f.ping(f.local()))

	for range 100 {
		require.Error(t, f.ping(first))
	}

	assert.Equal(t, 60, f.log.FilterMessage("refused a call").Len(), "a flood of refusals does not fill the log")

	cancel()
	f.openCalls(0)
	assert.NoError(t, f.ping(first))
}

func TestConnectionsAreLimited(t *testing.T) {
	f := newFixture(t)

	for range 64 {
		require.NoError(t, f.ping(f.as("greedy", pki.Reader)))
	}

	assert.Equal(t, codes.Unavailable, status.Code(f.ping(f.as("greedy", pki.Reader))))
	assert.NoError(t, f.ping(f.as("modest", pki.Reader)))

	t.Log("Idle unauthenticated TCP connections do not block the Unix socket")

	for range 140 {
		conn, err := new(net.Dialer).DialContext(f.ctx(), "tcp", f.address)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
	}

	assert.NoError(t, f.ping(f.local()))
}

func TestAStalledWatcherIsAbortedAndBlocksNoOther(t *testing.T) {
	f := newFixture(t)
	conn := f.as("r", pki.Reader)
	stalled, active := f.watch(f.ctx(), conn), f.watch(f.ctx(), conn)

	for i := range 600 {
		name := fmt.Sprint(strings.Repeat("n", 2000), i)
		put(f, k8s.NewNodename(k8s.NodenameSpec{Nodename: name}))

		response, err := active.Recv()
		require.NoError(t, err)
		require.Contains(t, response.GetEvent()[0].GetResource().GetSpec().GetYamlSpec(), name)
	}

	var err error
	for err == nil {
		_, err = stalled.Recv()
	}

	assert.Equal(t, codes.Aborted, status.Code(err))
	f.openCalls(1)
}
