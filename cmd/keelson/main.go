// Command keelson checks machine configs, and inspects and controls a node.
package main

import "github.com/keelson-project/keelson/internal/cli"

func main() { cli.Main() }
