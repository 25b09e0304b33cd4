//go:build linux

package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/keelson-project/keelson/internal/platform/unitfile"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// Unit is the systemd unit that a Node's agent runs in.
const Unit = unitfile.Name

const unitPath = "/etc/systemd/system/" + Unit

// Hosts use the shipped unit without automatic restarts, so that a test notices a daemon that exits.
const dropIn = "[Service]\nRestart=no\n"

// Node is a host with Keelson installed.
type Node struct{ *sandbox.Host }

// NewNode boots a host, and installs Keelson without starting or enabling it. A guest gets the
// package that KEELSON_DEB names, and any other host gets the binaries in r.Bin. A program named
// keelsond in options replaces the daemon.
func (r *Rig) NewNode(ctx context.Context, options sandbox.HostOptions) (*Node, error) {
	install := (*Node).installPackage

	if r.Binaries.Guest == nil || options.NoGuest {
		options.Programs = append([]string{filepath.Join(r.Bin, "keelson"), filepath.Join(r.Bin, "keelsond")}, options.Programs...)
		install = (*Node).installUnit
	}

	host, err := r.StartHost(ctx, options)
	if err != nil {
		return nil, err
	}

	n := &Node{host}

	if err := errors.Join(n.WriteFile(unitPath+".d/00-rig.conf", []byte(dropIn), 0o644), install(n, ctx)); err != nil {
		return nil, errors.Join(err, host.Close())
	}

	return n, nil
}

func (n *Node) installUnit(context.Context) error {
	return n.WriteFile(unitPath, unitfile.For("/usr/local"), 0o644)
}

func (n *Node) installPackage(ctx context.Context) error {
	deb, err := os.ReadFile(os.Getenv("KEELSON_DEB"))
	if err != nil {
		return fmt.Errorf("set KEELSON_DEB to a .deb from `make package`: %w", err)
	}

	// policy-rc.d is how Debian lets an administrator keep a package from starting its service.
	const script = `cat > /tmp/keelson.deb; echo 'exit 101' > /usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d
dpkg --install /tmp/keelson.deb; rm /usr/sbin/policy-rc.d /tmp/keelson.deb; systemctl disable keelson
if [ -e /usr/local/bin/keelsond ]; then mv /usr/local/bin/keelsond /usr/bin; fi; sync`

	command := n.Command(ctx, "sh", "-euc", script)
	command.Stdin = bytes.NewReader(deb)

	if out, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("install the package: %w\n%s", err, out)
	}

	return nil
}

// WriteConfig writes a file in the config directory, such as "config.yaml" or "patches/a.yaml".
func (n *Node) WriteConfig(name, text string) error {
	return n.WriteFile("/etc/keelson/"+name, []byte(text), 0o600)
}

// StartAgent returns once the agent's API answers.
func (n *Node) StartAgent(ctx context.Context) error {
	_, err := n.Run(ctx, "systemctl", "start", Unit)

	return err
}

// AgentLog returns the agent's whole log.
func (n *Node) AgentLog(ctx context.Context) string {
	log, _ := n.Run(ctx, "journalctl", "--no-pager", "--output=cat", "--unit", Unit)

	return log
}
