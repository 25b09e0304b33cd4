// Command provision installs what the end-to-end tests need, where `go test` would hide that it does.
package main

import (
	"context"
	"fmt"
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
	if _, err := provision.Ensure(ctx, os.Stdout); err != nil {
		return err
	}

	for _, version := range []string{"1.25.3", "1.31.4", "1.33.4"} {
		if _, err := provision.Kubelet(ctx, os.Stdout, version); err != nil {
			return err
		}
	}

	if _, err := provision.Kubeadm(ctx, os.Stdout); err != nil {
		return err
	}

	if _, err := provision.Grpcurl(ctx, os.Stdout); err != nil {
		return err
	}

	_, err := provision.Talosctl(ctx, os.Stdout)

	return err
}
