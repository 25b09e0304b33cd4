// Package unitfile holds the systemd unit that is shipped, and that the end-to-end tests run.
package unitfile

import (
	_ "embed"
	"strings"
)

// Name is the unit's.
const Name = "keelson.service"

//go:embed keelson.service
var text string

// For returns the unit for a daemon in prefix/bin.
func For(prefix string) []byte { return []byte(strings.ReplaceAll(text, "/usr/local", prefix)) }
