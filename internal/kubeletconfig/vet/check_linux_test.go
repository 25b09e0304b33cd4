package vet_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

const sentinel = `E0101 00:00:00.0 1 run.go:72] "command failed" ` +
	`err="failed to run Kubelet: cannot exit on lock file contention: no lock file specified"`

// fake writes a shell script that only its owner can reach or run.
func fake(t *testing.T, script string) string {
	t.Helper()

	dir := t.TempDir()
	require.NoError(t, os.Chmod(dir, 0o700))

	path := filepath.Join(dir, "kubelet")

	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o700))

	return path
}

func printing(t *testing.T, output, status string) string {
	t.Helper()

	return fake(t, "/bin/cat >&2 <<'END'\n"+output+"\nEND\nexit "+status)
}

// observe runs a command in a fake kubelet, which reports the output as its error: it cannot write lasting files.
func observe(t *testing.T, command string, spec k8s.KubeletSpecSpec) []string {
	t.Helper()

	findings, err := vet.Check(t.Context(), fake(t, `echo "Error:" $(`+command+`); exit 1`), kubelet.Inputs{}, spec)
	require.NoError(t, err)
	require.Len(t, findings, 1)

	return strings.Fields(strings.TrimPrefix(findings[0].Message, "the kubelet refuses this:"))
}

func TestNoFlagDisablesTheSentinelError(t *testing.T) {
	plain := observe(t, `echo "$@"`, k8s.KubeletSpecSpec{})
	require.Equal(t, []string{"--bootstrap-kubeconfig=", "--lock-file=", "--exit-on-lock-contention=true"}, plain[len(plain)-3:])
	require.Contains(t, plain, "--kubeconfig=/proc/self/fd/4/absent")

	got := observe(t, `echo "$@"`, k8s.KubeletSpecSpec{Args: strings.Fields(`--lock-file=/run/lock --lock_file=/run/lock
		--exit-on-lock-contention=false --exit_on_lock-contention=false --kubeconfig=/real --bootstrap_kubeconfig=/real
		--cert-dir=/etc --root_dir=/srv --config=/other --config-dir=/other --help=true --version=true --client-ca-file=/ca
		--log_file=/var/log/x --log-dir=/var/log --logtostderr=false --max-pods=5 --provider-id=--lock-file=/x`)})

	assert.Equal(t, slices.Concat([]string{
		"--log_file=/proc/self/fd/4/log", "--log-dir=/proc/self/fd/4", "--logtostderr=true", "--max-pods=5", "--provider-id=--lock-file=/x",
	}, plain), got)
}

func TestMalformedArgumentsNeverReachTheBinary(t *testing.T) {
	for _, arg := range []string{"--provider-id", "--", "-v=2", "positional", "--=x", ""} {
		_, err := vet.Check(t.Context(), printing(t, sentinel, "1"), kubelet.Inputs{}, k8s.KubeletSpecSpec{Args: []string{arg}})
		assert.ErrorContains(t, err, "not of the form --key=value", arg)
	}
}

func TestIsolation(t *testing.T) {
	temp := t.TempDir()
	require.NoError(t, os.Chmod(temp, 0o700))
	t.Setenv("TMPDIR", temp)
	t.Setenv("NOTIFY_SOCKET", "/run/notify")

	spec := k8s.KubeletSpecSpec{Config: `{"maxPods":5}`}

	assert.Equal(t, []string{`{"maxPods":5}`}, observe(t, `: >$TMPDIR/new && /bin/cat $TMPDIR/kubelet.yaml`, spec))
	assert.Equal(t, []string{"none"}, observe(t, `echo none $NOTIFY_SOCKET $HOME`, spec))

	// Where namespaces are forbidden, the kubelet keeps the caller's network and a non-root caller's uid.
	if uid := observe(t, `/usr/bin/id -u`, spec); os.Geteuid() == 0 {
		assert.Equal(t, []string{"65534"}, uid)
	}

	if exec.CommandContext(t.Context(), "unshare", "--user", "--net", "true").Run() == nil {
		own, err := os.Readlink("/proc/self/ns/net")
		require.NoError(t, err)

		theirs := observe(t, `/bin/readlink /proc/self/ns/net`, spec)
		require.Len(t, theirs, 1)
		assert.NotEqual(t, own, theirs[0])
	}

	left, err := filepath.Glob(filepath.Join(temp, "keelson-vet-*"))
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestRefusals(t *testing.T) {
	in := kubelet.Inputs{Config: k8s.KubeletConfigSpec{
		ExtraConfig: `{"maxPods":-1,"podsPerCore":-1,"featureGates":{"Foo":true,"Bar":true},"tlsMinVersion":"x"}`,
		ExtraArgs: map[string]k8s.ArgValues{
			"pods_per_core": {Values: []string{"-1"}}, "manifest-url-header": {Values: []string{`Token:s3"cret,y`}},
		},
		NodeLabels: map[string]string{"rack": "a/b"},
	}}
	spec, _ := kubelet.Build(in)

	const failed = `E0101 00:00:00.0 1 run.go:72] "command failed" err=`

	for _, tc := range []struct{ output, path, message string }{
		{
			`{"msg":"command failed","err":"failed to validate kubelet configuration, error: invalid configuration: ` +
				`maxPods (--max-pods) -1 must not be negative, path: &TypeMeta{Kind:,APIVersion:,}"}` + "\nlater noise",
			"kubelet.extraConfig.maxPods", "maxPods (--max-pods) -1 must not be negative",
		},
		{failed + `"podsPerCore (--pods-per-core) is bad"`, "kubelet.extraArgs.pods_per_core", "podsPerCore (--pods-per-core) is bad"},
		{
			"panic: failed to merge global and in-flight KubeletConfiguration while setting defaults, error: " +
				"unrecognized feature gate: Foo\n\ngoroutine 1 [running]:\nmain.main()",
			"kubelet.extraConfig.featureGates.Foo", "unrecognized feature gate: Foo",
		},
		{failed + `"unknown tls version \"x\""`, "kubelet.extraConfig.tlsMinVersion", `unknown tls version "x"`},
		{failed + "<\n\tinvalid node labels:\n\t'a/b'\n >", "nodeLabels.rack", "invalid node labels: 'a/b'"},
		{
			failed + `"invalid argument \"Token:s3\\\"cret,y\" for \"--manifest-url-header\" flag"`,
			"kubelet.extraArgs.manifest-url-header", `invalid argument "***" for "--manifest-url-header" flag`,
		},
		{"F0101 00:00:00.0 1 a.go:1] cannot get https://me:hunter2@host/", "kubelet", "cannot get https://***@host/"},
		{"Error: cannot parse me:hunter2@host/pods", "kubelet", "cannot parse ***@host/pods"},
		{
			failed + `"bad value: cannot exit on lock file contention: no lock file specified"`,
			"kubelet", "bad value: cannot exit on lock file contention: no lock file specified",
		},
	} {
		findings, err := vet.Check(t.Context(), printing(t, tc.output, "1"), in, spec)
		require.NoError(t, err)
		assert.Equal(t, kubelet.Findings{{
			Code: "kubelet-refused", Path: strings.Split("machine."+tc.path, "."), Message: "the kubelet refuses this: " + tc.message,
		}}, findings)
	}
}

func TestCgroupV1HintHasBothRemedies(t *testing.T) {
	// As with --skip-headers, the line has no prefix.
	binary := printing(t, `"command failed" err="kubelet is configured to not run on a host using cgroup v1."`, "1")
	in := kubelet.Inputs{Config: k8s.KubeletConfigSpec{ExtraConfig: `{"failCgroupV1":true}`}}

	findings, err := vet.Check(t.Context(), binary, in, k8s.KubeletSpecSpec{})
	require.NoError(t, err)
	assert.Regexp(t, `^machine.kubelet.extraConfig.failCgroupV1: .*cgroup v2, or set failCgroupV1 to false`, findings.Err().Error())
}

func TestLenientDecodingWarns(t *testing.T) {
	const lenient = `I0101 00:00:00.0 1 codec.go:1] "Using lenient decoding as strict decoding failed" ` +
		`err="strict decoding error: unknown field \"failCgroupV1\", unknown field \"reservedMemory[0].x\""`

	findings, err := vet.Check(t.Context(), printing(t, lenient+"\n"+sentinel, "1"), kubelet.Inputs{}, k8s.KubeletSpecSpec{})
	require.NoError(t, err)
	require.NoError(t, findings.Err())
	require.Len(t, findings, 2)
	assert.Equal(t, []string{"machine", "kubelet", "extraConfig", "reservedMemory", "0", "x"}, findings[1].Path)
}

func TestInconclusive(t *testing.T) {
	for binary, want := range map[string]string{
		printing(t, "hello", "0"):   "no validation result",
		printing(t, sentinel, "0"):  "no validation result",
		printing(t, "usage", "127"): `exit status 127 after "usage"`,
		fake(t, "kill -9 $$"):       "killed",
		"/absent/kubelet":           "no such file",
		printing(t, "Error: stat /proc/self/fd/4/absent: no such file", "1"): "stopped by the missing kubeconfig",
	} {
		_, err := vet.Check(t.Context(), binary, kubelet.Inputs{}, k8s.KubeletSpecSpec{})
		assert.ErrorContains(t, err, want)
	}
}

func TestAKubeletThatHangsIsKilled(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()

	_, err := vet.Check(ctx, fake(t, "/bin/sleep 600"), kubelet.Inputs{}, k8s.KubeletSpecSpec{})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestVersion(t *testing.T) {
	t.Setenv("LEAK", "9")

	version, err := vet.Version(t.Context(), fake(t, `[ "$*" = --version ] && echo "Kubernetes v1.34.3$LEAK-eks+abc"`))
	require.NoError(t, err)
	assert.Equal(t, "1.34.3", version)

	_, err = vet.Version(t.Context(), fake(t, "echo containerd v1.7.0"))
	require.ErrorContains(t, err, "is not a kubelet")

	_, err = vet.Version(t.Context(), fake(t, "exit 3"))
	assert.ErrorContains(t, err, "exit status 3")
}

func TestStaleDirectoriesAreRemoved(t *testing.T) {
	binary, scratch := printing(t, sentinel, "1"), t.TempDir()
	t.Setenv("TMPDIR", scratch)

	for name, age := range map[string]time.Duration{"keelson-vet-killed": time.Hour, "keelson-vet-live": time.Second, "other": time.Hour} {
		require.NoError(t, os.MkdirAll(filepath.Join(scratch, name, "files"), 0o700))
		require.NoError(t, os.Chtimes(filepath.Join(scratch, name), time.Time{}, time.Now().Add(-age)))
	}

	_, err := vet.Check(t.Context(), binary, kubelet.Inputs{}, k8s.KubeletSpecSpec{})
	require.NoError(t, err)

	left, err := filepath.Glob(scratch + "/*")
	require.NoError(t, err)
	assert.Equal(t, []string{scratch + "/keelson-vet-live", scratch + "/other"}, left)
}
