package agent_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/controller/generic/qtransform"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/keelson-project/keelson/pkg/agent"
	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// No daemon here has a config, so none can start a kubelet.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func at(dir string, more ...agent.Option) []agent.Option {
	return append([]agent.Option{agent.WithConfigDir(dir + "/config"), agent.WithStateDir(dir + "/state"), agent.WithSocket(dir + "/s")}, more...)
}

// shortDir keeps a socket's path within the kernel's limit.
func shortDir(t *testing.T) string {
	link := filepath.Join(os.TempDir(), "keelson-test-"+rand.Text()[:8])
	require.NoError(t, os.Symlink(t.TempDir(), link))
	t.Cleanup(func() { assert.NoError(t, os.Remove(link)) })

	return link
}

func start(t *testing.T, dir string, more ...agent.Option) (*client.Client, func()) {
	ctx, cancel := context.WithCancel(t.Context())

	var running sync.WaitGroup

	running.Go(func() { assert.NoError(t, agent.Run(ctx, at(dir, more...)...)) })

	stop := func() { cancel(); running.Wait() }
	t.Cleanup(stop)

	c, err := client.New(client.WithSocket(dir + "/s"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		require.FileExists(t, dir+"/s")

		response, err := c.Status(ctx)
		require.NoError(t, err)
		assert.Contains(t, response.String(), "waiting for "+dir+"/config/config.yaml")
	}, time.Minute, 10*time.Millisecond)

	return c, stop
}

func TestOneDaemonAtATimeOnAPrivateSocket(t *testing.T) {
	dir := shortDir(t)
	_, stop := start(t, dir)

	socket, err := os.Stat(dir + "/s")
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), socket.Mode().Perm())

	require.ErrorContains(t, agent.Run(t.Context(), at(dir, agent.WithSocket(dir+"/other"))...), "another keelsond is using")
	require.ErrorContains(t, agent.Run(t.Context(), at(dir, agent.WithStateDir(dir+"/other"))...), "another program is serving")

	stop()
	assert.NoFileExists(t, dir+"/s")

	require.NoError(t, os.WriteFile(dir+"/state/format", []byte("2\n"), 0o600))
	require.ErrorContains(t, agent.Run(t.Context(), at(dir)...), `says "2", and this keelsond knows only format 1`)
}

func TestTheStateIsReadOnlyAndSurvivesIncompleteRequests(t *testing.T) {
	dir := shortDir(t)
	c, _ := start(t, dir)

	conn, err := grpc.NewClient("unix://"+dir+"/s", grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)

	defer func() { assert.NoError(t, conn.Close()) }()

	raw := cosiapi.NewStateClient(conn)
	name := &cosiapi.Resource{Metadata: &cosiapi.Metadata{Namespace: "k8s", Type: k8s.NodenameType, Id: "a", Version: "1", Phase: "running"}, Spec: &cosiapi.Spec{}}

	_, err = raw.Create(t.Context(), &cosiapi.CreateRequest{Resource: name})
	assert.Equal(t, codes.PermissionDenied, status.Code(err))
	_, err = raw.Destroy(t.Context(), &cosiapi.DestroyRequest{Namespace: "k8s", Type: k8s.NodenameType, Id: "a"})
	assert.Equal(t, codes.PermissionDenied, status.Code(err))
	_, err = raw.Get(t.Context(), &cosiapi.GetRequest{Namespace: "elsewhere", Type: k8s.NodenameType, Id: "a"})
	assert.Equal(t, codes.InvalidArgument, status.Code(err))

	_, err = raw.Update(t.Context(), &cosiapi.UpdateRequest{NewResource: name})
	assert.Equal(t, codes.PermissionDenied, status.Code(err), "an update without options")

	list, err := raw.List(t.Context(), &cosiapi.ListRequest{Options: &cosiapi.ListOptions{
		LabelQuery: []*cosiapi.LabelQuery{{Terms: []*cosiapi.LabelTerm{{Key: "a", Op: cosiapi.LabelTerm_EQUAL}}}},
	}})
	require.NoError(t, err)

	_, err = list.Recv()
	assert.Equal(t, codes.InvalidArgument, status.Code(err), "a comparison without a value")

	definition, err := safe.StateGetByID[*meta.ResourceDefinition](t.Context(), c.State(), "kubeletspecs.k8s.keelson.dev")
	require.NoError(t, err)
	assert.Contains(t, definition.TypedSpec().AllAliases, "kubeletspec")
}

type bareSpec struct{}

func (s bareSpec) DeepCopy() bareSpec { return s }

type (
	unregistered struct{}
	clashing     struct{}
)

func (unregistered) ResourceDefinition() meta.ResourceDefinitionSpec {
	return meta.ResourceDefinitionSpec{Type: "Things.example.com", DefaultNamespace: "example"}
}

func (clashing) ResourceDefinition() meta.ResourceDefinitionSpec {
	return meta.ResourceDefinitionSpec{Type: "MyCars.example.com", DefaultNamespace: "example"}
}

func TestATypeThatCouldNotBeServedIsRefusedAtStart(t *testing.T) {
	for says, r := range map[string]meta.ResourceWithRD{
		"see protobuf.RegisterDynamic": typed.NewResource[bareSpec, unregistered](resource.Metadata{}, bareSpec{}),
		`already has the alias "mc"`:   typed.NewResource[bareSpec, clashing](resource.Metadata{}, bareSpec{}),
	} {
		require.ErrorContains(t, agent.Run(t.Context(), at(shortDir(t), agent.WithResources(r))...), says)
	}
}

func TestAnAdoptionThatCannotBeUndoneShowsInTheStatus(t *testing.T) {
	dir := shortDir(t)
	require.NoError(t, os.MkdirAll(dir+"/state/adoption.json", 0o700))

	c, _ := start(t, dir)

	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		response, _ := c.Status(t.Context())
		assert.Contains(collect, response.String(), "roll back the adoption: read ")
	}, time.Minute, 10*time.Millisecond)
}

func TestAQueueControllerIsHosted(t *testing.T) {
	named := qtransform.NewQController(qtransform.Settings[*host.Hostname, *k8s.NodeMetadata]{
		Name:              "example.Label",
		MapMetadataFunc:   func(*host.Hostname) *k8s.NodeMetadata { return k8s.NewNodeMetadata("example", k8s.NodeMetadataSpec{}) },
		UnmapMetadataFunc: func(*k8s.NodeMetadata) *host.Hostname { return host.NewHostname(host.HostnameSpec{}) },
		TransformFunc: func(context.Context, controller.Reader, *zap.Logger, *host.Hostname, *k8s.NodeMetadata) error {
			return errors.New("it has run")
		},
	}, qtransform.WithOutputKind(controller.OutputShared))

	c, _ := start(t, shortDir(t), agent.WithQControllers(named))

	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		response, _ := c.Status(t.Context())
		assert.Contains(collect, response.String(), "it has run")
	}, time.Minute, 10*time.Millisecond)
}
