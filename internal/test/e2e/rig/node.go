//go:build linux

package rig

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"github.com/keelson-project/keelson/internal/platform/unitfile"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// Unit is the systemd unit that a Node's agent runs in.
const Unit = unitfile.Name

// The unit is the one that is shipped, but a daemon that dies stays dead, for a test to see.
const dropIn = "[Service]\nRestart=no\n"

// Node is a host with Keelson installed.
type Node struct{ *sandbox.Host }

// NewNode boots a host, and installs Keelson without starting it. A program named keelsond takes
// the place of ours.
func (r *Rig) NewNode(ctx context.Context, options sandbox.HostOptions) (*Node, error) {
	programs := map[string]string{}
	for _, program := range append([]string{filepath.Join(r.Bin, "keelson"), filepath.Join(r.Bin, "keelsond")}, options.Programs...) {
		programs[filepath.Base(program)] = program
	}

	options.Programs = slices.Collect(maps.Values(programs))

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

// AgentLog returns all that the agent has logged.
func (n *Node) AgentLog(ctx context.Context) string {
	log, _ := n.Run(ctx, "journalctl", "--no-pager", "--output=cat", "--unit", Unit)

	return log
}
