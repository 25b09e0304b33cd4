package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// AddressWait is how long the controller waits for a better address: one of the second IP family at
// first start, or the previous address after a link flap or a reboot. A chosen address is kept, and
// changing it restarts the kubelet, so a choice made too early would not be corrected.
const AddressWait = 10 * time.Second

// NodeIP chooses the node's addresses, preferring those in use.
func NodeIP(inUse []netip.Addr) controller.Controller {
	return &reconcile.Controller{
		ID:           "k8s.NodeIPController",
		In:           []controller.Input{reconcile.Input[*k8s.NodeIPConfig](), reconcile.Input[*host.HostAddress]()},
		Out:          []controller.Output{reconcile.Output[*k8s.NodeIP]()},
		ClearOnReset: true,
		Step:         (&addressChooser{inUse: inUse}).step,
	}
}

type addressChooser struct {
	inUse []netip.Addr
	// restored holds the addresses from the last rollback. They replace inUse only once.
	restored []netip.Addr
	// waitingFor is the reason for the current wait, which began at waitingSince.
	waitingFor   string
	waitingSince time.Time
}

func (c *addressChooser) step(ctx context.Context, step *reconcile.Step) error {
	wanted, wantedErr := reconcile.Get[*k8s.NodeIPConfig](ctx, step, k8s.NodeIPConfigID)
	found, foundErr := reconcile.Get[*host.HostAddress](ctx, step, host.HostAddressID)

	if err := cmp.Or(wantedErr, foundErr); err != nil {
		return err
	}

	config := *wanted.TypedSpec()
	if err := plan.CheckNodeIPConfig(config); err != nil {
		return reconcile.Invalid(err)
	}

	if found.TypedSpec().APIServer != config.APIServer {
		return reconcile.WaitingOn(host.HostAddressType, "the route to %s", config.APIServer)
	}

	if len(config.Restored) > 0 && !slices.Equal(config.Restored, c.restored) {
		c.inUse = config.Restored
	}

	c.restored = config.Restored

	choice := plan.NodeIP(config, found.TypedSpec().Addresses, c.inUse)
	if err := c.waitForBetter(step, choice); err != nil {
		return err
	}

	step.Warn(choice.Warnings...)

	if len(choice.Addresses) > 0 {
		// Remember an address that has disappeared until another of its IP family replaces it.
		c.inUse = append(slices.DeleteFunc(choice.Vanished, func(gone netip.Addr) bool {
			return slices.ContainsFunc(choice.Addresses, func(a netip.Addr) bool { return a.Is4() == gone.Is4() })
		}), choice.Addresses...)
	}

	if err := reconcile.Put(ctx, step, k8s.NewNodeIP(choice.NodeIPSpec)); err != nil || len(choice.Addresses) > 0 || config.Overridden {
		return err
	}

	return reconcile.Waiting("an address for the node: %s", choice.Rejections())
}

func (c *addressChooser) waitForBetter(step *reconcile.Step, choice plan.AddressChoice) error {
	var awaited string

	switch {
	case len(choice.Addresses) == 0:
	case len(choice.Vanished) > 0:
		awaited = fmt.Sprint(choice.Vanished, " to come back")
	case choice.LacksFamily && len(c.inUse) == 0:
		awaited = "an address of the second IP family"
	}

	if awaited != c.waitingFor {
		c.waitingFor, c.waitingSince = awaited, time.Now()
	}

	if left := AddressWait - time.Since(c.waitingSince); awaited != "" && left > 0 {
		step.After(left)

		return reconcile.Waiting("%s, for up to %s", awaited, AddressWait)
	}

	return nil
}
