package server

import (
	"context"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keelson-project/keelson/internal/base/clock"
)

// revocationInterval is how often the open calls of remote clients are checked.
const revocationInterval = time.Second

// checkRevocation accepts a list that was read up to maxAge ago. Calls are refused, and not
// handshakes, because a TLS alert cannot tell the client why.
func (c *call) checkRevocation(maxAge time.Duration) error {
	if c.who.certificate == nil {
		return nil
	}

	if err := c.server.node.TLS.CheckRevocation(c.who.certificate, maxAge); err != nil {
		return status.Error(codes.PermissionDenied, err.Error())
	}

	return nil
}

// untilRevoked runs a handler, and cancels its context if the caller's certificate is revoked meanwhile.
func (c *call) untilRevoked(handle func() error) error {
	if c.who.certificate == nil {
		return handle()
	}

	ctx, cancel := context.WithCancelCause(c.ctx)
	defer cancel(nil)

	c.ctx = ctx

	go func() {
		for clock.Sleep(ctx, revocationInterval) {
			if err := c.checkRevocation(revocationInterval); err != nil {
				cancel(err)
			}
		}
	}()

	err := handle()
	if cause := context.Cause(ctx); status.Code(cause) == codes.PermissionDenied {
		return cause
	}

	return err
}

// logFirstCall logs each certificate once, so that one that is only used to read can be found and revoked too.
func (c *call) logFirstCall() {
	if c.who.certificate != nil && c.server.node.TLS.FirstUse(c.who.certificate) {
		c.server.logger.Info("first call with a certificate", c.fields(zap.Time("expires", c.who.expires))...)
	}
}
