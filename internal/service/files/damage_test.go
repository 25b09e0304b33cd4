package files_test

import (
	"os"
	"testing"
	"time"

	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/test/testpki"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// repairs prepares a start, and returns the files that were set aside.
func (f *tree) repairs(l *launch.Launch, lastFailure string) []string {
	changes, err := f.Prepare(l, lastFailure, f.now)
	require.NoError(f.t, err)

	return xslices.Map(changes.Repairs, func(r files.Repair) string {
		assert.FileExists(f.t, f.Root+r.File+".aside")

		return r.File
	})
}

func TestDamagedStateFilesAreSetAside(t *testing.T) {
	for _, file := range []string{"cpu_manager_state", "memory_manager_state", "allocated_pods_state", "actuated_pods_state", "pod_status_manager_state", "dra_manager_state"} {
		f, name := newTree(t), "/data/"+file
		l := f.standalone("", "--root-dir=/data")

		f.write(name, `{"checksum":1}`)
		assert.Empty(t, f.repairs(l, ""))
		assert.Empty(t, f.repairs(l, "could not save checkpoint "+file+": no space left on device"))
		assert.Equal(t, []string{name}, f.repairs(l, "checkpoint is corrupted, please delete "+name))

		for _, damaged := range []string{"", "\x00\x00", `{"checks`} {
			f.write(name, damaged)
			assert.Equal(t, []string{name}, f.repairs(l, ""))
			assert.NoFileExists(t, f.Root+name)
		}
	}
}

func TestOnlyADamagedUserNamespaceFileIsSetAside(t *testing.T) {
	f := newTree(t)
	f.write("/var/lib/kubelet/pods/a/userns", "")
	f.write("/var/lib/kubelet/pods/b/userns", "{}")
	assert.Equal(t, []string{"/var/lib/kubelet/pods/a/userns"}, f.repairs(f.standalone(""), "record pod mappings: unexpected end of JSON input"))
}

func TestADamagedKubeconfigOrServingCertificateIsReplaced(t *testing.T) {
	f, ca := newTree(t), testpki.NewCA("cluster")
	l := f.member("a", "https://api", ca.PEM)
	f.join(l, ca)
	assert.Empty(t, f.repairs(l, ""))

	for _, name := range []string{kubelet.KubeconfigPath, servingCertificate, servingKey} {
		for _, damaged := range []string{"", "\x00\x00", f.read(name)[:100]} {
			f.write(name, damaged)
			assert.Equal(t, []string{name}, f.repairs(l, ""))
			assert.Greater(t, len(f.read(name)), 100)
		}
	}
}

func TestAKubeconfigThatTheKubeletIsWritingIsNotDamaged(t *testing.T) {
	f, ca := newTree(t), testpki.NewCA("cluster")
	l := f.member("a", "https://api", ca.PEM)
	f.join(l, ca)
	f.write(kubelet.KubeconfigPath, "")

	changes, err := f.Sync(l, f.now)
	require.NoError(t, err)
	assert.Empty(t, changes.Repairs)
	assert.Contains(t, f.read(kubelet.KubeconfigPath), "https://api")
}

func TestLeaveTakesADamagedKubeconfigAlong(t *testing.T) {
	f := newTree(t)
	f.write(kubelet.KubeconfigPath+".aside", "damaged")
	require.NoError(t, f.Leave("reset-1"))
	assert.NoFileExists(t, f.Root+kubelet.KubeconfigPath+".aside")
	assert.Equal(t, "damaged", f.read(kubelet.CertDir+"/reset-1/kubeconfig-kubelet.aside"))
}

func TestADamagedClientCertificateGivesWayToThePreviousOne(t *testing.T) {
	const older, newer = kubelet.CertDir + "/kubelet-client-2025-01-01-00-00-00.pem", kubelet.CertDir + "/kubelet-client-2026-01-01-00-00-00.pem"

	ca := testpki.NewCA("cluster")
	certificate, key := ca.Issue("system:node:a", time.Now().Add(time.Hour))

	for _, damaged := range []string{"", certificate + key[:40]} {
		f := newTree(t)
		l := f.member("a", "https://api", ca.PEM)
		l.Secrets.BootstrapToken = ""

		f.write(older, certificate+key)
		f.write(newer, damaged)
		require.NoError(t, os.Symlink("kubelet-client-2026-01-01-00-00-00.pem", f.Root+clientCertificate))

		assert.True(t, f.CanJoin(l, f.now))
		assert.Equal(t, []string{newer}, f.repairs(l, ""))
		assert.Equal(t, certificate+key, f.read(clientCertificate))
	}
}
