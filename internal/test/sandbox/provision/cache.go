package provision

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/keelson-project/keelson/internal/test/sandbox/internal/flock"
)

// exclusively runs install while no other process installs anything. It gets
// a scratch directory, from which finished files are moved with publish.
func (p *provisioner) exclusively(ctx context.Context, install func(scratch string) error) error {
	if err := os.MkdirAll(p.cache, 0o755); err != nil {
		return fmt.Errorf("create the cache: %w", err)
	}
	lock, err := flock.Wait(ctx, p.cache)
	if err != nil {
		return fmt.Errorf("lock the cache: %w", err)
	}
	defer func() { _ = lock.Close() }()

	// A run that was killed may have left files there.
	scratch := filepath.Join(p.cache, "partial")
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	if err := os.Mkdir(scratch, 0o755); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	return install(scratch)
}

// publish moves a finished program into the cache. Readers do not lock the cache,
// so every program in it must be complete, even after a power cut.
func publish(from, to string) error {
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := file.Sync(); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	return os.Rename(from, to)
}
