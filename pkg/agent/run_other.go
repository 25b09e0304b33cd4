//go:build !linux

package agent

import (
	"context"
	"errors"
)

func run(context.Context, *settings) error { return errors.New("the daemon runs on Linux only") }
