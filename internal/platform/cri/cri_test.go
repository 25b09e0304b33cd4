package cri_test

import (
	"context"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/keelson-project/keelson/internal/platform/cri"
)

// fakeRuntime serves the CRI. A sandbox whose ID starts with "host" uses the host's network, and
// one whose ID is "stuck" cannot be stopped.
type fakeRuntime struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	runtimeapi.UnimplementedImageServiceServer

	config     string
	conditions []*runtimeapi.RuntimeCondition
	linux      *runtimeapi.LinuxRuntimeConfiguration
	imageDir   string
	sandboxes  []*runtimeapi.PodSandbox
	images     []*runtimeapi.Image

	mutex sync.Mutex
	calls []string
}

func (f *fakeRuntime) Status(context.Context, *runtimeapi.StatusRequest) (*runtimeapi.StatusResponse, error) {
	return &runtimeapi.StatusResponse{Status: &runtimeapi.RuntimeStatus{Conditions: f.conditions}, Info: map[string]string{"config": f.config}}, nil
}

func (f *fakeRuntime) RuntimeConfig(context.Context, *runtimeapi.RuntimeConfigRequest) (*runtimeapi.RuntimeConfigResponse, error) {
	if f.linux == nil {
		return nil, status.Error(codes.Unimplemented, "")
	}

	return &runtimeapi.RuntimeConfigResponse{Linux: f.linux}, nil
}

func (f *fakeRuntime) ImageFsInfo(context.Context, *runtimeapi.ImageFsInfoRequest) (*runtimeapi.ImageFsInfoResponse, error) {
	return &runtimeapi.ImageFsInfoResponse{ImageFilesystems: []*runtimeapi.FilesystemUsage{{FsId: &runtimeapi.FilesystemIdentifier{Mountpoint: f.imageDir}}}}, nil
}

func (f *fakeRuntime) ListPodSandbox(context.Context, *runtimeapi.ListPodSandboxRequest) (*runtimeapi.ListPodSandboxResponse, error) {
	return &runtimeapi.ListPodSandboxResponse{Items: f.sandboxes}, nil
}

func (f *fakeRuntime) PodSandboxStatus(_ context.Context, request *runtimeapi.PodSandboxStatusRequest) (*runtimeapi.PodSandboxStatusResponse, error) {
	options := &runtimeapi.NamespaceOption{}
	if strings.HasPrefix(request.GetPodSandboxId(), "host") {
		options.Network = runtimeapi.NamespaceMode_NODE
	}

	return &runtimeapi.PodSandboxStatusResponse{
		Info:   map[string]string{"info": `{"image": "image-of-` + request.GetPodSandboxId() + `"}`},
		Status: &runtimeapi.PodSandboxStatus{Linux: &runtimeapi.LinuxPodSandboxStatus{Namespaces: &runtimeapi.Namespace{Options: options}}},
	}, nil
}

func (f *fakeRuntime) StopPodSandbox(_ context.Context, request *runtimeapi.StopPodSandboxRequest) (*runtimeapi.StopPodSandboxResponse, error) {
	if request.GetPodSandboxId() == "stuck" {
		return nil, status.Error(codes.Internal, "device busy")
	}

	f.record("stop " + request.GetPodSandboxId())

	return &runtimeapi.StopPodSandboxResponse{}, nil
}

func (f *fakeRuntime) RemovePodSandbox(_ context.Context, request *runtimeapi.RemovePodSandboxRequest) (*runtimeapi.RemovePodSandboxResponse, error) {
	f.record("remove " + request.GetPodSandboxId())

	return &runtimeapi.RemovePodSandboxResponse{}, nil
}

func (f *fakeRuntime) ListImages(context.Context, *runtimeapi.ListImagesRequest) (*runtimeapi.ListImagesResponse, error) {
	return &runtimeapi.ListImagesResponse{Images: f.images}, nil
}

func (f *fakeRuntime) ImageStatus(_ context.Context, request *runtimeapi.ImageStatusRequest) (*runtimeapi.ImageStatusResponse, error) {
	for _, image := range f.images {
		if slices.Contains(image.GetRepoTags(), request.GetImage().GetImage()) {
			return &runtimeapi.ImageStatusResponse{Image: image}, nil
		}
	}

	return &runtimeapi.ImageStatusResponse{}, nil
}

// record adds calls, and returns all so far.
func (f *fakeRuntime) record(calls ...string) []string {
	f.mutex.Lock()
	defer f.mutex.Unlock()

	f.calls = append(f.calls, calls...)

	return slices.Clone(f.calls)
}

// serve returns the endpoint of a gRPC server on a temporary socket. With a nil runtime it has no services.
func serve(t *testing.T, runtime *fakeRuntime) string {
	t.Helper()

	t.Chdir(t.TempDir()) // a relative path keeps the socket's name within its length limit

	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", "cri.sock")
	require.NoError(t, err)

	server := grpc.NewServer()
	if runtime != nil {
		runtimeapi.RegisterRuntimeServiceServer(server, runtime)
		runtimeapi.RegisterImageServiceServer(server, runtime)
	}

	go func() { _ = server.Serve(listener) }()

	t.Cleanup(server.Stop)

	return "unix:cri.sock"
}

func TestInspect(t *testing.T) {
	ready := []*runtimeapi.RuntimeCondition{{Type: runtimeapi.RuntimeReady, Status: true}, {Type: runtimeapi.NetworkReady, Status: true}}

	for name, c := range map[string]struct {
		runtime *fakeRuntime
		want    cri.Info
	}{
		"containerd 1": {
			&fakeRuntime{conditions: ready, config: `{
				"containerd": {"snapshotter": "native", "defaultRuntimeName": "crun", "runtimes": {
					"runc": {}, "crun": {"runtimeType": "io.containerd.runc.v2", "options": {"SystemdCgroup": true, "BinaryName": "/bin/crun"}}}},
				"cni": {"binDir": "/opt/cni/bin", "confDir": "/etc/cni/net.d"}, "registry": {"configPath": "/certs.d"},
				"containerdRootDir": "/var/lib/containerd", "stateDir": "/run/containerd/io.containerd.grpc.v1.cri"}`},
			cri.Info{
				CgroupDriver: "systemd", RuntimeType: "io.containerd.runc.v2", RuntimeBinary: "/bin/crun", Snapshotter: "native",
				RootDir: "/var/lib/containerd", StateDir: "/run/containerd", RegistryConfigPath: "/certs.d",
				CNI: cri.CNI{ConfDir: "/etc/cni/net.d", BinDirs: []string{"/opt/cni/bin"}},
			},
		},
		"containerd 2": {
			&fakeRuntime{
				conditions: ready, imageDir: "/data/io.containerd.snapshotter.v1.btrfs",
				linux: &runtimeapi.LinuxRuntimeConfiguration{CgroupDriver: runtimeapi.CgroupDriver_SYSTEMD},
				config: `{"containerd": {"defaultRuntimeName": "runc", "runtimes": {"runc": {}}},
					"cni": {"binDir": "/old", "binDirs": ["/a", "/b"], "useInternalLoopback": true}}`,
			},
			cri.Info{CgroupDriver: "systemd", DriverForKubelet: "systemd", Snapshotter: "btrfs", CNI: cri.CNI{BinDirs: []string{"/a", "/b"}, UseInternalLoopback: true}},
		},
		"another runtime, not ready": {
			&fakeRuntime{conditions: []*runtimeapi.RuntimeCondition{{Type: runtimeapi.NetworkReady, Message: "no plugin"}}},
			cri.Info{RuntimeFault: "no reason given", NetworkFault: "no plugin"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			info, err := cri.Inspect(t.Context(), serve(t, c.runtime))
			require.NoError(t, err)
			assert.Equal(t, c.want, info)
		})
	}
}

func TestARuntimeThatIsUnavailable(t *testing.T) {
	endpoint := serve(t, nil)

	_, err := cri.Inspect(t.Context(), endpoint)
	require.ErrorContains(t, err, "does not serve the CRI")
	require.NoError(t, os.Remove("cri.sock"))

	_, err = cri.Inspect(t.Context(), endpoint)
	require.ErrorContains(t, err, "does not answer")

	_, err = cri.Pods(t.Context(), endpoint)
	require.ErrorContains(t, err, "does not answer")
	require.ErrorContains(t, cri.RemovePods(t.Context(), endpoint), "does not answer")
}

func sandbox(name, source string) *runtimeapi.PodSandbox {
	return &runtimeapi.PodSandbox{
		Id: name, Metadata: &runtimeapi.PodSandboxMetadata{Namespace: "ns", Name: name},
		Annotations: map[string]string{"kubernetes.io/config.source": source},
	}
}

func TestFindSandboxImage(t *testing.T) {
	pinned, pause := &runtimeapi.Image{RepoTags: []string{"image-of-new"}, Pinned: true}, &runtimeapi.Image{RepoTags: []string{"pause:1"}}
	pods := []*runtimeapi.PodSandbox{{Id: "old", CreatedAt: 1}, {Id: "new", CreatedAt: 2}}

	for name, c := range map[string]struct {
		reported  string
		images    []*runtimeapi.Image
		sandboxes []*runtimeapi.PodSandbox
		want      cri.SandboxImage
	}{
		"reported":            {"pause:1", []*runtimeapi.Image{pinned, pause}, pods, cri.SandboxImage{Name: "pause:1", Present: true}},
		"reported and absent": {"pause:2", []*runtimeapi.Image{pinned, pause}, pods, cri.SandboxImage{Name: "pause:2"}},
		"of the newest pod":   {"", []*runtimeapi.Image{pause, pinned}, pods, cri.SandboxImage{Name: "image-of-new", Present: true}},
		"removed since":       {"", []*runtimeapi.Image{pause}, pods, cri.SandboxImage{Name: "image-of-new"}},
		"no pod":              {"", []*runtimeapi.Image{pause, pinned}, nil, cri.SandboxImage{AnyPinned: true}},
		"a name is no proof":  {"", []*runtimeapi.Image{pause}, nil, cri.SandboxImage{}},
	} {
		t.Run(name, func(t *testing.T) {
			found, err := cri.FindSandboxImage(t.Context(), serve(t, &fakeRuntime{images: c.images, sandboxes: c.sandboxes}), cri.Info{SandboxImage: c.reported})
			require.NoError(t, err)
			assert.Equal(t, c.want, found)
		})
	}
}

func TestOnlyACallThatRanOutOfTimeIsATimeout(t *testing.T) {
	endpoint := serve(t, &fakeRuntime{})

	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()

	_, err := cri.Inspect(expired, endpoint)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	_, err = cri.Inspect(t.Context(), "unix:absent.sock")
	require.Error(t, err)
	require.NotErrorIs(t, err, context.DeadlineExceeded)
}

func TestPodsAreSortedAndListedOnce(t *testing.T) {
	pods, err := cri.Pods(t.Context(), serve(t, &fakeRuntime{sandboxes: []*runtimeapi.PodSandbox{sandbox("b", "api"), sandbox("a", "file"), sandbox("b", "api")}}))
	require.NoError(t, err)
	assert.Equal(t, []cri.Pod{{Name: "ns/a", Static: true}, {Name: "ns/b"}}, pods)
}

func TestRemovePodsContinuesAfterAnErrorAndRemovesHostNetworkPodsLast(t *testing.T) {
	runtime := &fakeRuntime{sandboxes: []*runtimeapi.PodSandbox{sandbox("host-cni", "api"), sandbox("stuck", "api"), sandbox("web", "api")}}

	require.EqualError(t, cri.RemovePods(t.Context(), serve(t, runtime)), "ns/stuck: device busy")
	assert.Equal(t, []string{"stop web", "remove web", "stop host-cni", "remove host-cni"}, runtime.record())
}
