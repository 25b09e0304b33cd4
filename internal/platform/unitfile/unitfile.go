// Package unitfile holds keelsond's systemd unit, for the packages and the end-to-end tests.
package unitfile

import (
	_ "embed"
	"strings"
)

// Name is the unit's file name.
const Name = "keelson.service"

//go:embed keelson.service
var text string

// For returns the unit for a daemon in prefix/bin.
func For(prefix string) []byte { return []byte(strings.ReplaceAll(text, "/usr/local", prefix)) }
