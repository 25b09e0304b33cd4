package provision

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	grpcurl        = "grpcurl"
	grpcurlVersion = "1.9.3"
)

// Grpcurl returns a gRPC client that knows nothing of Keelson, fetching it if need be. It needs no root.
func Grpcurl(ctx context.Context, log io.Writer) (string, error) {
	p, err := newProvisioner(log)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(p.cache, grpcurl, grpcurlVersion)
	program := cmp.Or(p.find(grpcurl), filepath.Join(dir, grpcurl))
	if isProgram(program) {
		return program, nil
	}
	return program, p.exclusively(ctx, func(scratch string) error {
		if isProgram(program) {
			return nil
		}
		// Building it takes minutes, and fetching it seconds.
		if conda := cmp.Or(p.find("micromamba"), p.find("conda")); conda != "" {
			p.sayf("Installing grpcurl %s from conda-forge into %s", grpcurlVersion, dir)
			return fetchConda(ctx, conda, grpcurlVersion, []string{grpcurl}, scratch, dir)
		}
		p.sayf("Building grpcurl %s into %s", grpcurlVersion, dir)
		cmd := exec.CommandContext(ctx, "go", "install", "github.com/fullstorydev/grpcurl/cmd/grpcurl@v"+grpcurlVersion)
		cmd.Env = append(os.Environ(), "GOBIN="+scratch, "CGO_ENABLED=0")
		if err := run(cmd); err != nil {
			return fmt.Errorf("install grpcurl: %w", err)
		}
		return publish(filepath.Join(scratch, grpcurl), program)
	})
}
