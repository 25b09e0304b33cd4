//go:build linux

package process

import (
	"cmp"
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

	"golang.org/x/sync/errgroup"

	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
)

// copyPath names a copy by its content, so that installing the same kubelet again changes nothing.
func (b *Backend) copyPath(sum string) string {
	return filepath.Join(b.StateDir, "kubelets", sum, "kubelet")
}

// Pin implements runner.Pinner. It makes a copy, because cp and install would overwrite a hard link in place.
func (b *Backend) Pin(ctx context.Context, c *machineconfig.Config, current config.Pin, _ func(string)) (config.Pin, error) {
	source := c.Host.KubeletBinary
	if source == "" {
		source, _ = exec.LookPath("kubelet")
	}

	// The copy is also used after the package has been removed.
	if current.Binary != "" && (source == current.Source || source == "") {
		return current, b.ensureIntact(current.Binary, current.Source)
	} else if source == "" {
		return config.Pin{}, reconcile.Waiting("a kubelet on PATH; install one, or set HostConfig.kubeletBinary or machine.kubelet.image")
	}

	if info, err := os.Stat(source); errors.Is(err, fs.ErrNotExist) {
		return config.Pin{}, reconcile.Waiting("the kubelet binary %s; install it, or change HostConfig.kubeletBinary", source)
	} else if err == nil && (!info.Mode().IsRegular() || info.Mode()&0o111 == 0) {
		return config.Pin{}, reconcile.Waiting("the kubelet binary %s to be an executable file", source)
	}

	binary, created, err := b.storeCopy(ctx, source)
	if err != nil {
		return config.Pin{}, err
	}

	version, err := b.versionOf(ctx, binary)
	if err != nil {
		// The source may be partly downloaded. Such copies must not accumulate, but an existing one may belong to a revision.
		if created {
			_ = b.removeCopy(binary)
		}

		return config.Pin{}, fmt.Errorf("%s does not work as a kubelet: %w", source, err)
	}

	return config.Pin{Source: source, Binary: binary, Version: version}, nil
}

// versionOf runs each copy only once, since its path identifies its content.
func (b *Backend) versionOf(ctx context.Context, binary string) (string, error) {
	if version, ok := b.versions.Load(binary); ok {
		return version, nil
	}

	version, err := vet.Version(ctx, binary)
	if err == nil {
		b.versions.Store(binary, version)
	}

	return version, err
}

func (b *Backend) storeCopy(ctx context.Context, source string) (binary string, created bool, err error) {
	copies, _ := os.ReadDir(filepath.Join(b.StateDir, "kubelets"))
	if records, _ := os.ReadDir(filepath.Join(b.StateDir, "verified")); len(copies)+len(records) == 0 {
		if binary, err := b.storeFirstCopy(ctx, source); err == nil {
			return binary, true, nil
		}
	}

	sum, err := b.sums.of(source)
	if err != nil {
		return "", false, err
	}

	binary = b.copyPath(sum)
	if _, err := os.Stat(binary); err == nil || b.readRecord(binary).Source != "" {
		return binary, false, b.ensureIntact(binary, source)
	}

	if err := b.copyFrom(source, binary); err != nil {
		return "", false, errors.Join(err, b.removeCopy(binary))
	}

	b.markVerified(binary, source)

	return binary, true, nil
}

// storeFirstCopy shortens a join. A first copy is needed whatever its checksum, so it is made while the source is
// hashed and asked for its version. After an error, storeCopy takes the steps one by one, and reports which fails.
func (b *Backend) storeFirstCopy(ctx context.Context, source string) (string, error) {
	var (
		steps        errgroup.Group
		sum, version string
	)

	incoming := b.copyPath("incoming")
	defer func() { _ = os.RemoveAll(filepath.Dir(incoming)) }()

	before, _ := os.Stat(source)

	steps.Go(func() error { return copyProgram(source, incoming) })
	steps.Go(func() (err error) {
		if sum, err = b.sums.of(source); err == nil {
			version, err = vet.Version(ctx, source)
		}

		return err
	})

	err := steps.Wait()
	if after, _ := os.Stat(source); err != nil || fsutil.Modified(before, after) {
		return "", cmp.Or(err, errors.New("the source has changed"))
	}

	binary := b.copyPath(sum)
	if err := fsutil.Rename(filepath.Dir(incoming), filepath.Dir(binary)); err != nil {
		return "", err
	}

	b.versions.Store(binary, version)
	b.markVerified(binary, source)

	return binary, nil
}

// copyFrom leaves no copy if the source changes meanwhile.
func (b *Backend) copyFrom(source, binary string) error {
	if err := copyProgram(source, binary); err != nil {
		return err
	} else if !b.isCopyOf(source, binary) {
		return errors.Join(reconcile.Waiting("%s to be completely written", source), fsutil.Remove(binary))
	}

	return nil
}

func copyProgram(source, binary string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}

	defer func() { _ = file.Close() }()

	if err := fsutil.Copy(binary, file, 0o755); err != nil {
		return err
	}

	// The policy knows a kubelet by its label, which the state directory does not give it.
	fsutil.CopyLabel(source, binary)

	return nil
}

// isCopyOf reports whether the source now has the content that a copy is named after.
func (b *Backend) isCopyOf(source, binary string) bool {
	sum, err := b.sums.of(source)

	return err == nil && sum == sumIn(binary)
}

// Superseded implements runner.Pinner.
func (b *Backend) Superseded(_ context.Context, pin config.Pin) bool {
	if pin.Source == "" {
		pin.Source, _ = exec.LookPath("kubelet")
	}

	sum, err := b.sums.of(pin.Source)

	return err == nil && b.copyPath(sum) != pin.Binary
}

// Vet implements runner.Pinner.
func (b *Backend) Vet(ctx context.Context, in kubelet.Inputs, spec k8s.KubeletSpecSpec) (kubelet.Findings, error) {
	return vet.Check(ctx, spec.Binary, in, spec)
}

// Prune implements runner.Pinner.
func (b *Backend) Prune(_ context.Context, keep []config.Pin) error {
	entries, _ := os.ReadDir(filepath.Join(b.StateDir, "kubelets"))

	var errs error

	for _, entry := range entries {
		if !slices.ContainsFunc(keep, func(pin config.Pin) bool { return pin.Binary == b.copyPath(entry.Name()) }) {
			errs = errors.Join(errs, b.removeCopy(b.copyPath(entry.Name())))
		}
	}

	return errs
}

func (b *Backend) removeCopy(binary string) error {
	return errors.Join(fsutil.Remove(b.recordFile(binary)), os.RemoveAll(filepath.Dir(binary)))
}

// checksums caches the last file's checksum for as long as that file is unchanged.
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

	if fsutil.Modified(c.file, info) {
		hash := sha256.New()
		if _, err := io.Copy(hash, file); err != nil {
			return "", err
		}

		c.file, c.sum = info, hex.EncodeToString(hash.Sum(nil)[:8])
	}

	return c.sum, nil
}
