package main

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/cli"
)

func TestEscapeNeutralizesRoff(t *testing.T) {
	assert.Equal(t, `\&.so a\en \-p \(aqx\(aq`+"\n"+`\&.B \[u2026]`, escape(`.so a\n -p 'x'`+"\n.B …"))
}

func TestEveryCommandAndFlagIsInAManPage(t *testing.T) {
	root := cli.Commands()
	pages := commandPages(root, "Keelson v1.0.0")

	var check func(*cobra.Command)

	check = func(c *cobra.Command) {
		page := pages["man/man1/"+pageName(c)+".1"]
		assert.Contains(t, page, escape(c.Short))

		c.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				assert.Regexp(t, `\.TP\n\\fB.*\Q`+escape("--"+flag.Name)+`\E\b`, page, c.CommandPath())
			}
		})

		for _, sub := range c.Commands() {
			if sub.IsAvailableCommand() {
				assert.Contains(t, page, escape(pageName(sub))+"(1)")
				check(sub)
			}
		}
	}

	check(root)
	assert.Contains(t, pages, "man/man1/keelson-cluster-token.1")
}
