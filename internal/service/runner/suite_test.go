//go:build e2e && linux

package runner_test

import (
	"archive/tar"
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
)

// The test runs itself in each host, with these environment variables.
const (
	backendVariable    = "SUITE_BACKEND"
	clusterVariable    = "SUITE_CLUSTER"
	kubeconfigVariable = "SUITE_KUBECONFIG"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	os.Exit(m.Run())
}

// TestRunners runs the same steps for both backends, with a real kubelet, each in a host of its own.
func TestRunners(t *testing.T) {
	if backend := os.Getenv(backendVariable); backend != "" {
		runSuite(t, backend)

		return
	}

	box, cluster := startSandbox(t)

	self, err := os.Executable()
	require.NoError(t, err)

	for name, systemd := range map[string]bool{"process": false, "container": false, "container-systemd": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			host, err := box.StartHost(t.Context(), sandbox.HostOptions{Name: name, Programs: []string{self}, SystemdCgroups: systemd})
			require.NoError(t, err)

			defer func() { assert.NoError(t, host.Close()) }()

			cmd := host.Command(t.Context(), filepath.Base(self), "-test.run=^TestRunners$", "-test.v", "-test.failfast", "-test.timeout=5m")
			cmd.Env = append(cmd.Env, backendVariable+"="+name, kubeconfigVariable+"="+cluster.Kubeconfig,
				fmt.Sprintf("%s={controlPlane: {endpoint: %q}, token: %q, ca: {crt: %s}}",
					clusterVariable, cluster.Endpoint, cluster.Token, base64.StdEncoding.EncodeToString(cluster.CA)))
			cmd.Stdout = t.Output()
			cmd.Stderr = cmd.Stdout
			require.NoError(t, cmd.Run())
		})
	}
}

// startSandbox pushes to the registry kubelet:1, and kubelet:2 with the same files and another digest.
// kubelet:provider adds a credential provider and a mount.nfs. kubelet:script also starts the kubelet from a script,
// kubelet:opt from one that needs /opt, and kubelet:killed from one that ends as if killed, except in the image's root.
func startSandbox(t *testing.T) (*sandbox.Sandbox, *sandbox.Cluster) {
	require.NoError(t, sandbox.Check())

	bins, err := provision.Ensure(t.Context(), t.Output())
	require.NoError(t, err)

	box, err := sandbox.New(t.Context(), bins)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, box.Close()) })

	image, err := sandbox.KubeletImage(t.Context(), bins.Kubelet)
	require.NoError(t, err)

	file, err := image.ConfigFile()
	require.NoError(t, err)

	for _, tag := range []string{"1", "2"} {
		file.Config.Labels = map[string]string{"build": tag}
		build, err := mutate.Config(image, file.Config)
		require.NoError(t, err)

		_, err = box.Registry().Push(t.Context(), "kubelet:"+tag, build)
		require.NoError(t, err)
	}

	shell, err := os.ReadFile(bins.Busybox)
	require.NoError(t, err)

	const start = "exec /usr/local/bin/kubelet \"$@\"\n"

	image = withPrograms(t, image, map[string]string{
		"usr/image/sh":   string(shell),
		"bin/sh":         string(shell),
		"bin/start":      "#!/usr/image/sh\n" + start,
		"bin/start-opt":  "#!/usr/image/sh\n. /opt/image/start\n",
		"bin/killed":     "#!/bin/sh\n[ -d /usr/image ] || exit 137\n" + start,
		"sbin/mount.nfs": "#!/usr/image/sh\nexec /bin/mount -t tmpfs by-the-helper \"$2\"\n",

		"usr/local/lib/kubelet/credentialproviders/bundled": "#!/bin/sh\n",
	})

	for tag, entrypoint := range map[string][]string{"provider": file.Config.Entrypoint, "script": {"/bin/start"}, "opt": {"/bin/start-opt"}, "killed": {"/bin/killed"}} {
		build := image
		if tag == "opt" {
			build = withPrograms(t, image, map[string]string{"opt/image/start": start})
		}

		file.Config.Entrypoint = entrypoint
		build, err := mutate.Config(build, file.Config)
		require.NoError(t, err)

		_, err = box.Registry().Push(t.Context(), "kubelet:"+tag, build)
		require.NoError(t, err)
	}

	cluster, err := box.StartCluster(t.Context())
	require.NoError(t, err)

	return box, cluster
}

func withPrograms(t *testing.T, image v1.Image, programs map[string]string) v1.Image {
	files := fstest.MapFS{}
	for name, text := range programs {
		files[name] = &fstest.MapFile{Mode: 0o755, Data: []byte(text)}
	}

	var archive bytes.Buffer

	writer := tar.NewWriter(&archive)
	require.NoError(t, writer.AddFS(files))
	require.NoError(t, writer.Close())

	image, err := mutate.AppendLayers(image, static.NewLayer(archive.Bytes(), types.DockerUncompressedLayer))
	require.NoError(t, err)

	return image
}
