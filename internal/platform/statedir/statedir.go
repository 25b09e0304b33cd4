// Package statedir opens the agent's state directory. docs/daemon.md lists what it holds.
package statedir

// Default is where the state is kept unless --state-dir says otherwise.
const Default = "/var/lib/keelson"
