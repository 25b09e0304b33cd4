//go:build linux

package rig

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/keelson-project/keelson/internal/platform/unitfile"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// Unit is the systemd unit that a Node's agent runs in.
const Unit = unitfile.Name

// Hosts use the shipped unit without automatic restarts, so that a test notices a daemon that exits.
const dropIn = "[Service]\nRestart=no\n"

// Node is a host with Keelson installed.
type Node struct{ *sandbox.Host }

// NewNode boots a host, and installs Keelson without starting it. A program named keelsond in
// options replaces the one in r.Bin.
func (r *Rig) NewNode(ctx context.Context, options sandbox.HostOptions) (*Node, error) {
	options.Programs = append([]string{filepath.Join(r.Bin, "keelson"), filepath.Join(r.Bin, "keelsond")}, options.Programs...)

	host, err := r.StartHost(ctx, options)
	if err != nil {
		return nil, err
	}

	const path = "/etc/systemd/system/" + Unit

	if err := errors.Join(host.WriteFile(path, unitfile.For("/usr/local"), 0o644), host.WriteFile(path+".d/00-rig.conf", []byte(dropIn), 0o644)); err != nil {
		return nil, errors.Join(err, host.Close())
	}

	return &Node{host}, nil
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
