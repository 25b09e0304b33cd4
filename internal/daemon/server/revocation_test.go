package server_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/platform/pki"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestARevokedClientLosesItsOpenCalls(t *testing.T) {
	f := newFixture(t)
	pair := f.pair("alice", pki.Reader, time.Hour)
	alice, renewed := f.dialTLS(f.clientTLS(pair)), f.as("alice", pki.Reader)
	version := func(conn *grpc.ClientConn) error {
		return call(f.ctx(), conn, keelsonv1.NodeService_Version_FullMethodName, &emptypb.Empty{})
	}

	kind := k8s.NewNodeStatus(k8s.NodeStatusSpec{}).Metadata()
	watch, err := cosiapi.NewStateClient(alice).Watch(f.ctx(), &cosiapi.WatchRequest{Namespace: kind.Namespace(), Type: kind.Type(), Options: &cosiapi.WatchOptions{}, ApiVersion: 1})
	require.NoError(t, err)
	_, err = watch.Recv()
	require.NoError(t, err)

	unsent, err := alice.NewStream(f.ctx(), &grpc.StreamDesc{ServerStreams: true}, keelsonv1.NodeService_Version_FullMethodName)
	require.NoError(t, err)
	f.openCalls(2)

	assert.Equal(t, 1, f.log.FilterField(zap.String("serial", pki.FormatSerial(pair.Serial))).Len(), "a reader's certificate is logged, once")

	_, err = f.authority.Revoke(pair.Serial)
	require.NoError(t, err)

	require.NoError(t, unsent.SendMsg(&emptypb.Empty{}))

	_, watchErr := watch.Recv()

	for _, err := range []error{watchErr, unsent.RecvMsg(&emptypb.Empty{}), version(alice), version(f.dialTLS(f.clientTLS(pair)))} {
		assert.Equal(t, codes.PermissionDenied, status.Code(err))
		require.ErrorContains(t, err, "was revoked on")
	}

	require.NoError(t, version(renewed))

	require.NoError(t, os.WriteFile(filepath.Join(f.pkiDir, pki.CRLFile), nil, 0o600))
	require.ErrorContains(t, version(renewed), "refuses all remote clients")
	assert.NoError(t, version(f.local()))
}
