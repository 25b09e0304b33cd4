//go:build linux && e2e

package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

func TestMain(m *testing.M) {
	sandbox.Main()

	if len(os.Args) != 4 || os.Args[1] != preflightArgument {
		os.Exit(m.Run())
	}

	if err := printPreflight(os.Args[2], os.Args[3]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func TestDoctor(t *testing.T) {
	r, err := rig.Start(t.Context(), t.Output())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.Close()) })

	for name, test := range map[string]func(*testing.T, *rig.Rig){
		"bare": bareHost, "joined": joinedNode, "runtime": brokenRuntime, "noserver": serverDisabled,
		"cgroupfs": preflightAgrees(false), "systemd": preflightAgrees(true),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, r)
		})
	}
}

type node struct {
	*rig.Node

	t *testing.T
}

// newNode boots a host that passes all checks. Its resolver is its own address, where look-ups fail at once.
func newNode(t *testing.T, r *rig.Rig, options sandbox.HostOptions) node {
	started, err := r.NewNode(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, started.Close()) })

	n := node{started, t}
	n.sh("sysctl -w net.ipv4.ip_forward=1; echo nameserver " + n.Address.String() + " > /etc/resolv.conf")

	return n
}

func (n node) sh(script string) string {
	n.t.Helper()

	out, err := n.Run(n.t.Context(), "sh", "-ec", script)
	require.NoError(n.t, err, out)

	return out
}

func (n node) until(check func() error) {
	n.t.Helper()

	ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
	defer cancel()

	require.NoError(n.t, rig.Until(ctx, check))
}

type outcome struct{ Name, Result, Message, Fix string }

// outcomes maps each check's name to its "result: message => fix".
type outcomes map[string]string

func (all outcomes) add(o outcome) { all[o.Name] = o.Result + ": " + o.Message + " => " + o.Fix }

// match checks that these patterns match, and that no other check failed.
func (all outcomes) match(want outcomes) error {
	for name, pattern := range want {
		if !regexp.MustCompile("^" + pattern).MatchString(all[name]) {
			return fmt.Errorf("%s is %q, not %q", name, all[name], pattern)
		}
	}

	for name, got := range all {
		if want[name] == "" && strings.HasPrefix(got, "failed") {
			return fmt.Errorf("%s %s", name, got)
		}
	}

	return nil
}

// doctor runs a command line that ends in `keelson doctor`, and checks that its exit code agrees with its output.
func (n node) doctor(command string) (all outcomes, stderr string) {
	n.t.Helper()

	var (
		notes strings.Builder
		list  struct{ Checks []outcome }
	)

	cmd := n.Command(n.t.Context(), "sh", "-c", command+" -o json")
	cmd.Stderr = &notes
	out, _ := cmd.Output()
	require.NoError(n.t, json.Unmarshal(out, &list), notes.String())

	all, code := outcomes{}, 0

	for _, o := range list.Checks {
		if all.add(o); o.Result == "failed" || o.Result == "unknown" {
			code = 1
		}
	}

	require.Equal(n.t, code, cmd.ProcessState.ExitCode())

	return all, notes.String()
}

func (n node) published() outcomes {
	all := outcomes{}

	for decoder := json.NewDecoder(strings.NewReader(n.sh("keelson get hostchecks -o json"))); decoder.More(); {
		var resource struct {
			Metadata struct{ ID string }
			Spec     outcome
		}

		require.NoError(n.t, decoder.Decode(&resource))
		resource.Spec.Name = resource.Metadata.ID
		all.add(resource.Spec)
	}

	return all
}

// expect waits for the agent to publish these outcomes, and for `keelson doctor` to report the same.
func (n node) expect(want outcomes) {
	n.t.Helper()
	n.until(func() error { return n.published().match(want) })
	n.until(func() error {
		all, _ := n.doctor("keelson doctor")

		return all.match(want)
	})
}

func (n node) join(r *rig.Rig, patch string) {
	require.NoError(n.t, n.WriteConfig("config.yaml", r.Config()))
	require.NoError(n.t, n.WriteConfig("patches/a.yaml", patch))
	require.NoError(n.t, n.StartAgent(n.t.Context()))

	ctx, cancel := context.WithTimeout(n.t.Context(), 2*time.Minute)
	defer cancel()

	_, err := r.ReadyNode(ctx, n.Name)
	require.NoError(n.t, err, n.AgentLog(n.t.Context()))
}

// listen makes systemd occupy an address, with the unit other.socket.
func (n node) listen(address string) {
	unit := "[Unit]\nDefaultDependencies=no\n[Socket]\nListenStream=" + address + "\nAccept=yes\n"
	require.NoError(n.t, n.WriteFile("/etc/systemd/system/other.socket", []byte(unit), 0o644))
	n.sh("systemctl start other.socket")
}

// triggerChecks changes the Service, so that the agent runs its local checks now.
func (n node) triggerChecks() { n.sh("keelson pause; keelson resume") }
