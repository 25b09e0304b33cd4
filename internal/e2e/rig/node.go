//go:build linux

package rig

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"github.com/keelson-project/keelson/internal/sandbox"
)

// Unit is the systemd unit that a Node's agent runs in.
const Unit = "keelson.service"

// With KillMode=process, stopping the unit leaves the kubelet running.
const unitFile = `[Unit]
DefaultDependencies=no
StartLimitIntervalSec=0

[Service]
ExecStart=/usr/local/bin/keelsond
ExecReload=/bin/sh -c 'kill -HUP $MAINPID'
KillMode=process
`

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

	if err := host.WriteFile("/etc/systemd/system/"+Unit, []byte(unitFile), 0o644); err != nil {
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
	if _, err := n.Run(ctx, "systemctl", "start", Unit); err != nil {
		return err
	}

	return Until(ctx, func() error {
		_, err := n.Run(ctx, "keelson", "get", "namespaces")

		return err
	})
}

// AgentLog returns all that the agent has logged.
func (n *Node) AgentLog(ctx context.Context) string {
	log, _ := n.Run(ctx, "journalctl", "--no-pager", "--output=cat", "--unit", Unit)

	return log
}
