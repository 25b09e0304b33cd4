//go:build linux

package process

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
)

// copyPath names a copy by its content, so that installing the same kubelet again changes nothing.
func (w *Backend) copyPath(sum string) string {
	return filepath.Join(w.StateDir, "kubelets", sum, "kubelet")
}

// Pin implements runner.Pinner. It copies rather than links: cp and install write through a link.
func (w *Backend) Pin(ctx context.Context, c *machineconfig.Config, current config.Pin, _ func(string)) (config.Pin, error) {
	source := c.Host.KubeletBinary
	if source == "" {
		source, _ = exec.LookPath("kubelet")
	}

	// The copy also serves when the package has been removed.
	if _, err := os.Stat(current.Binary); err == nil && (source == current.Source || source == "") {
		return current, nil
	} else if source == "" {
		return config.Pin{}, reconcile.Waiting("a kubelet on PATH; install one, or set HostConfig.kubeletBinary or machine.kubelet.image")
	}

	if info, err := os.Stat(source); errors.Is(err, fs.ErrNotExist) {
		return config.Pin{}, reconcile.Waiting("the kubelet binary %s; install it, or change HostConfig.kubeletBinary", source)
	} else if err == nil && (!info.Mode().IsRegular() || info.Mode()&0o111 == 0) {
		return config.Pin{}, reconcile.Waiting("the kubelet binary %s to be an executable file", source)
	}

	binary, fresh, err := w.keepCopy(source)
	if err != nil {
		return config.Pin{}, err
	}

	version, err := w.versionOf(ctx, binary)
	if err != nil {
		// It may be half downloaded. Such copies must not pile up, but a kept revision's has to stay.
		if fresh {
			_ = os.RemoveAll(filepath.Dir(binary))
		}

		return config.Pin{}, fmt.Errorf("%s does not work as a kubelet: %w", source, err)
	}

	return config.Pin{Source: source, Binary: binary, Version: version}, nil
}

// versionOf asks a copy once, since its path stands for its content.
func (w *Backend) versionOf(ctx context.Context, binary string) (string, error) {
	known, _ := w.versions.Load(binary)
	if version, ok := known.(string); ok {
		return version, nil
	}

	version, err := vet.Version(ctx, binary)
	if err == nil {
		w.versions.Store(binary, version)
	}

	return version, err
}

func (w *Backend) keepCopy(source string) (binary string, fresh bool, err error) {
	sum, err := w.sums.of(source)
	if err != nil {
		return "", false, err
	}

	binary = w.copyPath(sum)
	if _, err := os.Stat(binary); err == nil {
		return binary, false, nil
	}

	file, err := os.Open(source)
	if err != nil {
		return "", false, err
	}

	defer func() { _ = file.Close() }()

	if err := fsutil.Copy(binary, file, 0o755); err != nil {
		return "", false, err
	}

	if after, err := w.sums.of(source); err != nil || after != sum {
		return "", false, errors.Join(reconcile.Waiting("%s to be written to its end", source), os.RemoveAll(filepath.Dir(binary)))
	}

	return binary, true, nil
}

// Superseded implements runner.Pinner.
func (w *Backend) Superseded(_ context.Context, pin config.Pin) bool {
	sum, err := w.sums.of(pin.Source)

	return err == nil && w.copyPath(sum) != pin.Binary
}

// Vet implements runner.Pinner.
func (w *Backend) Vet(ctx context.Context, in kubelet.Inputs, spec k8s.KubeletSpecSpec) (kubelet.Findings, error) {
	return vet.Check(ctx, spec.Binary, in, spec)
}

// Prune implements runner.Pinner.
func (w *Backend) Prune(_ context.Context, keep []config.Pin) error {
	dir := filepath.Join(w.StateDir, "kubelets")
	entries, _ := os.ReadDir(dir)

	var errs error

	for _, entry := range entries {
		if !slices.ContainsFunc(keep, func(pin config.Pin) bool { return pin.Binary == w.copyPath(entry.Name()) }) {
			errs = errors.Join(errs, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}

	return errs
}

// checksums remembers the last file's checksum for as long as that file is unchanged.
type checksums struct {
	mutex sync.Mutex
	file  fs.FileInfo
	sum   string
}

func (c *checksums) of(name string) (string, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()

	file, err := os.Open(name)
	if err != nil {
		return "", err
	}

	defer func() { _ = file.Close() }()

	info, err := file.Stat()
	if err != nil {
		return "", err
	}

	if c.file == nil || !os.SameFile(info, c.file) || info.Size() != c.file.Size() || !info.ModTime().Equal(c.file.ModTime()) {
		hash := sha256.New()
		if _, err := io.Copy(hash, file); err != nil {
			return "", err
		}

		c.file, c.sum = info, hex.EncodeToString(hash.Sum(nil)[:8])
	}

	return c.sum, nil
}
