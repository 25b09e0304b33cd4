package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// runBoot runs as PID 1 of a host, in the host's directory. It sets up the
// host's namespaces and mounts, and then executes systemd.
func runBoot(specJSON string) error {
	if os.Getpid() != 1 {
		return errors.New("not PID 1 of a PID namespace")
	}
	unix.Umask(0o022)
	var spec bootSpec
	if err := json.Unmarshal([]byte(specJSON), &spec); err != nil {
		return fmt.Errorf("read the boot spec: %w", err)
	}
	for _, step := range []func() error{
		spec.isolate,
		makeSkeleton, mountSystem, mountProc, spec.mountSys, mountDev, spec.mountExtras,
		changeRoot, spec.firstBoot, dropMachineCapabilities,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	argv := []string{spec.Systemd, "--system", "--unit=multi-user.target", "--log-target=journal", "--show-status=no"}
	return execDaemon(argv, []string{"container=keelson-sandbox"})
}

// runJoin executes argv in the given cgroups.
func runJoin(groupsJSON string, argv []string) error {
	var groups []cgroup
	if err := json.Unmarshal([]byte(groupsJSON), &groups); err != nil {
		return fmt.Errorf("read the cgroups: %w", err)
	}
	if err := joinCgroups(groups); err != nil {
		return err
	}
	return execDaemon(argv, os.Environ())
}

func execDaemon(argv, env []string) error {
	// The parent-death signal is set only on the main thread, and exec keeps that of the calling thread.
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return fmt.Errorf("set the parent-death signal: %w", err)
	}
	return fmt.Errorf("run %s: %w", argv[0], unix.Exec(argv[0], argv, env))
}

func (b bootSpec) isolate() error {
	// From here on no mount can propagate to the machine.
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := joinCgroups(b.Cgroups); err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("create a cgroup namespace: %w", err)
	}
	if err := unix.Sethostname([]byte(b.Name)); err != nil {
		return fmt.Errorf("set the hostname: %w", err)
	}
	return nil
}

// changeRoot makes the machine's root file system unreachable.
func changeRoot() error {
	if err := os.Chdir(rootDir); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("change the root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the machine's root: %w", err)
	}
	if err := os.Chdir("/"); err != nil {
		return err
	}
	// Containers see the kubelet's volumes through mount propagation.
	return mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
}

// firstBoot replaces the machine's system files with the host's own. It must run
// after changeRoot, or it would remove the real files on the machine.
func (b bootSpec) firstBoot() error {
	const marker = "/var/lib/sandbox-host"
	if _, err := os.Stat(marker); err == nil {
		return nil
	}
	files := b.systemFiles()
	// A file to be written may be a link, as resolv.conf often is, so it is removed too.
	stale := slices.Collect(maps.Keys(files))
	for _, glob := range machineFiles() {
		matches, _ := filepath.Glob(glob) // only a malformed pattern fails
		stale = append(stale, matches...)
	}
	for _, path := range stale {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	for path, content := range files {
		if err := writeFile(path, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return writeFile(marker, nil, 0o644)
}
