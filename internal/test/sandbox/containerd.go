package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// StartContainerd starts containerd if it is not running, and returns once
// Image is imported.
func (h *Host) StartContainerd(ctx context.Context) error {
	timeout := startTimeout
	if h.IsGuest() {
		timeout = guestStartTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, argv := range [][]string{
		{"systemctl", "start", "containerd.service"},
		{"ctr", "--namespace", "k8s.io", "images", "import", h.image},
	} {
		if _, err := h.Run(ctx, argv[0], argv[1:]...); err != nil {
			return h.withJournal(ctx, fmt.Errorf("start containerd: %w", err))
		}
	}
	if err := poll(ctx, h.criHasImage); err != nil {
		return h.withJournal(ctx, fmt.Errorf("wait for %s in containerd: %w", Image, err))
	}
	return nil
}

// StopContainerd stops containerd, and leaves its containers running.
func (h *Host) StopContainerd(ctx context.Context) error {
	_, err := h.Run(ctx, "systemctl", "stop", "containerd.service")
	return err
}

// criHasImage asks through the CRI, as the kubelet does. The CRI plugin sees an
// import a moment after ctr returns, and a pod started before then would try to pull.
func (h *Host) criHasImage(ctx context.Context) error {
	conn, err := grpc.NewClient("passthrough:containerd", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return h.Dial(ctx, "unix", "/run/containerd/containerd.sock")
		}))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	status, err := cri.NewImageServiceClient(conn).ImageStatus(ctx, &cri.ImageStatusRequest{Image: &cri.ImageSpec{Image: Image}})
	if err == nil && status.GetImage() == nil {
		return errors.New("the CRI does not list it")
	}
	return err
}
