// Command provision installs the programs that the end-to-end tests need. The tests can do that too,
// but `go test` would hide the progress messages.
package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
)

func main() {
	if err := install(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "provision:", err)
		os.Exit(1)
	}
}

func install(ctx context.Context) error {
	bins, err := provision.Ensure(ctx, os.Stdout)
	if err != nil {
		return err
	}

	for _, version := range []string{"1.25.3", "1.31.4", bins.PreviousVersion()} {
		if _, err := provision.Kubelet(ctx, os.Stdout, version); err != nil {
			return err
		}
	}

	for _, ensure := range []func(context.Context, io.Writer) (string, error){
		provision.Kubeadm, provision.Grpcurl, provision.Talosctl, provision.Prometheus, provision.Promtool,
	} {
		if _, err := ensure(ctx, os.Stdout); err != nil {
			return err
		}
	}

	return nil
}
