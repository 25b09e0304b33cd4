// Package statedir opens the agent's state directory. docs/daemon.md lists what it holds.
package statedir

// Default is the default value of --state-dir.
const Default = "/var/lib/keelson"
