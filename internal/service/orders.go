package service

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// Command is something that an operator tells the supervisor.
type Command string

// The orders.
const (
	Start   Command = "start"
	Stop    Command = "stop"
	Restart Command = "restart"
	Pause   Command = "pause"
	Resume  Command = "resume"
)

// orders are those that stand, across restarts of the agent.
type orders struct {
	Paused bool `json:"paused"`
	// Stopped holds the ID of the boot that the kubelet was stopped in: as with systemctl stop,
	// the next boot starts it again.
	Stopped string `json:"stoppedInBoot,omitempty"`
}

type reservation struct {
	sync.Mutex

	reason string
}

type request struct {
	order Command
	done  chan struct{}
}

// Send returns once the Service shows an order's first effect.
func (s *Supervisor) Send(ctx context.Context, order Command) error {
	s.reservation.Lock()
	defer s.reservation.Unlock()

	if s.reservation.reason != "" && order != Start && order != Resume {
		return fmt.Errorf("cannot %s now: %s", order, s.reservation.reason)
	}

	done := make(chan struct{})

	select {
	case s.requests <- request{order, done}:
		s.notify()
	case <-ctx.Done():
		return ctx.Err()
	}

	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Reserve has orders refused for this reason, so that none passes for a change's failure or stands
// in the way of its rollback. It returns once earlier orders are in effect. "" lifts it.
func (s *Supervisor) Reserve(reason string) {
	s.reservation.Lock()
	defer s.reservation.Unlock()

	s.reservation.reason = reason
}

// Paused may be called from any goroutine.
func (s *Supervisor) Paused() bool { return s.paused.Load() }

// takeOrders takes one request, and returns the function that answers it.
func (s *Supervisor) takeOrders(step *reconcile.Step) func() {
	defer s.saveOrders(step)

	select {
	case r := <-s.requests:
		step.After(0) // for the next in line
		s.obey(step, r.order)

		return func() { close(r.done) }
	default:
		return func() {}
	}
}

func (s *Supervisor) obey(step *reconcile.Step, order Command) {
	next := s.orders

	switch order {
	case Pause, Resume:
		next.Paused = order == Pause
	case Stop:
		next.Stopped = s.BootID()
	case Start, Restart:
		next.Stopped = ""
	case Forget:
		next = orders{}
		s.forget(step)
	}

	s.ordersUnsaved = s.ordersUnsaved || next != s.orders

	step.Logger.Info("an operator ordered: " + string(order))
	s.orders = next
	s.paused.Store(next.Paused)

	switch {
	case order == Pause && s.current != nil:
		s.wanted, s.wantedRevision = s.current, s.revisionOf(s.current)
	case order == Start || order == Restart:
		s.failures, s.notBefore = 0, time.Time{}

		if order == Restart && s.run != nil && s.run.stopReason == "" {
			s.stop(step, "an operator restarted it")
		}
	}
}

// saveOrders only warns: a full disk is just when an operator needs to be obeyed.
func (s *Supervisor) saveOrders(step *reconcile.Step) {
	if !s.ordersUnsaved {
		return
	}

	err := s.store("orders.json", s.orders)
	if s.ordersUnsaved = err != nil; err != nil {
		step.Warn("the last order would not outlast a restart of the agent: " + err.Error())
		step.After(healthInterval)
	}
}

// BootID differs after each boot of the host. One that is itself a container shares its kernel's
// ID, so the start time of its first process counts too.
func (s *Supervisor) BootID() string {
	const startTime = 19 // among the fields after the name

	id, _ := os.ReadFile(filepath.Join(s.Files.Root, "/proc/sys/kernel/random/boot_id"))
	stat, _ := os.ReadFile(filepath.Join(s.Files.Root, "/proc/1/stat"))
	boot := "boot " + strings.TrimSpace(string(id))

	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > startTime {
		boot += " " + fields[startTime]
	}

	return boot
}

func (s *Supervisor) loadOrders() error {
	if err := s.load("orders.json", &s.orders); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read whether the node is paused: %w; remove %s to go on unpaused", err, filepath.Join(s.StateDir, "orders.json"))
	}

	if s.orders.Stopped != s.BootID() {
		s.orders.Stopped = ""
	}

	s.paused.Store(s.orders.Paused)

	return nil
}

// setCurrent also stores the launch, for the next agent to carry on with.
func (s *Supervisor) setCurrent(step *reconcile.Step, l *launch.Launch) {
	if s.current = l; s.inspected.launch == l && s.inspected.stored {
		return
	}

	err := s.store("launch.json", l)
	if s.inspected.stored = err == nil && s.inspected.launch == l; err != nil {
		step.Warn(err.Error())
	}
}

func (s *Supervisor) loadLaunch() *launch.Launch {
	var stored launch.Launch
	if s.load("launch.json", &stored) != nil {
		return nil
	}

	l, _ := launch.New(stored.Spec, stored.Secrets, stored.Pods)

	return l
}

func (s *Supervisor) store(name string, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = fsutil.WriteFile(filepath.Join(s.StateDir, name), data, 0o600)
	}

	return err
}

func (s *Supervisor) load(name string, value any) error {
	data, err := os.ReadFile(filepath.Join(s.StateDir, name))
	if err != nil {
		return err
	}

	return json.Unmarshal(data, value)
}
