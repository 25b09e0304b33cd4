package server_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/keelson-project/keelson/internal/daemon/redact"
	"github.com/keelson-project/keelson/internal/daemon/server"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/platform/pki"
	"github.com/keelson-project/keelson/resources"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture serves the API over a state that the test writes. It has no kubelet or apply loop.
type fixture struct {
	*server.Server
	server.Node

	t                       *testing.T
	authority               *pki.Authority
	pkiDir, socket, address string
	log                     *observer.ObservedLogs
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, pkiDir: t.TempDir(), socket: filepath.Join(os.TempDir(), "keelson-test-"+rand.Text()[:8])}
	f.State, f.Secrets = state.WrapCore(engine.NewState()), &redact.Redactor{}

	var err error

	f.authority, err = pki.CreateAuthority(f.pkiDir)
	require.NoError(t, err)
	_, err = f.authority.WriteServer(f.pkiDir, []string{"127.0.0.1"}, time.Hour)
	require.NoError(t, err)
	f.TLS, err = pki.OpenServer(f.pkiDir)
	require.NoError(t, err)

	socket, err := server.Listen(t.Context(), f.socket)
	require.NoError(t, err)
	tcp, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)

	core, log := observer.New(zap.InfoLevel)
	f.Server, f.address, f.log = server.New(f.Node, append(resources.All(), &meta.ResourceDefinition{}), zap.New(core)), tcp.Addr().String(), log

	var running sync.WaitGroup

	running.Go(func() { f.Serve(t.Context(), socket, tcp) })
	t.Cleanup(running.Wait)

	return f
}

// clientTLS returns a TLS config that presents its certificate whichever CAs the server asks for.
func (f *fixture) clientTLS(pair pki.Pair) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1", NextProtos: []string{"h2"}}
	config.RootCAs.AppendCertsFromPEM(f.authority.Bundle)

	if pair.Key != nil {
		certificate, err := tls.X509KeyPair(pair.Certificate, pair.Key)
		require.NoError(f.t, err)

		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
	}

	return config
}

func (f *fixture) pair(name string, role pki.Role, lifetime time.Duration) pki.Pair {
	pair, err := f.authority.Client(name, role, lifetime)
	require.NoError(f.t, err)

	return pair
}

func (f *fixture) dial(target string, security credentials.TransportCredentials) *grpc.ClientConn {
	// With a fixed window, the server soon blocks on a client that stops reading.
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(security), grpc.WithNoProxy(), grpc.WithStaticStreamWindowSize(64<<10))
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })

	return conn
}

func (f *fixture) dialTLS(config *tls.Config) *grpc.ClientConn {
	return f.dial(f.address, credentials.NewTLS(config))
}

func (f *fixture) as(name string, role pki.Role) *grpc.ClientConn {
	return f.dialTLS(f.clientTLS(f.pair(name, role, time.Hour)))
}

func (f *fixture) local() *grpc.ClientConn {
	return f.dial("unix://"+f.socket, insecure.NewCredentials())
}

func (f *fixture) ctx() context.Context {
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	f.t.Cleanup(cancel)

	return ctx
}

func (f *fixture) openCalls(want int) {
	f.t.Helper()
	require.EventuallyWithT(f.t, func(t *assert.CollectT) { assert.Equal(t, want, f.OpenCalls()) }, time.Minute, time.Millisecond)
}

func put[S typed.DeepCopyable[S], E typed.Extension](f *fixture, r *typed.Resource[S, E]) {
	spec := *r.TypedSpec()

	f.Secrets.Learn(r)
	require.NoError(f.t, safe.StateModify(f.t.Context(), f.State, r, func(current *typed.Resource[S, E]) error {
		*current.TypedSpec() = spec

		return nil
	}))
}
