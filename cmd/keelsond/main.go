// Command keelsond is the Keelson daemon.
package main

import "github.com/keelson-project/keelson/pkg/agent"

func main() { agent.Main() }
