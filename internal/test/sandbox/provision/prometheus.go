package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
)

// Prometheus returns the Prometheus server, of any version.
func Prometheus(ctx context.Context, log io.Writer) (string, error) {
	return ensurePrometheus(ctx, log, "prometheus")
}

// Promtool returns the tool that checks and tests Prometheus rules, of any version.
func Promtool(ctx context.Context, log io.Writer) (string, error) {
	return ensurePrometheus(ctx, log, "promtool")
}

func ensurePrometheus(ctx context.Context, log io.Writer, name string) (string, error) {
	p, err := newProvisioner(ctx, log)
	if err != nil {
		return "", err
	}
	return p.prometheus(ctx, name)
}

// prometheus unpacks the distribution's package, because installing it would start a server. conda-forge has no promtool.
func (p *provisioner) prometheus(ctx context.Context, name string) (string, error) {
	path := cmp.Or(p.find(name), filepath.Join(p.cache, name))
	err := p.installMissing(ctx, missingFrom([]string{path}), func(_ []string, scratch string) error {
		p.logf("Unpacking %s from the distribution's package into %s", name, p.cache)
		if p.find("apt-get") == "" {
			return errors.New("only Debian and Ubuntu are set up automatically")
		}
		p.updateLists(ctx)

		// promtool has a package of its own only in newer distributions.
		if name == "promtool" && p.unpack(ctx, scratch, name, name) == nil {
			return nil
		}
		return p.unpack(ctx, scratch, "prometheus", name)
	})
	if err != nil {
		return "", fmt.Errorf("unpack %s: %w\nPut one on PATH instead", name, err)
	}
	return path, nil
}
