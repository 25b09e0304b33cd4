package main

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// page builds a man page in roff.
type page struct{ strings.Builder }

func newPage(name string, section int, summary, source string) *page {
	p := &page{}
	fmt.Fprintf(&p.Builder, ".TH %s %d \"\" %q\n.nh\n.ad l\n.SH NAME\n%s \\- %s\n", strings.ToUpper(name), section, source, escape(name), escape(summary))

	return p
}

// escape stops roff from interpreting text, and from replacing quotes and hyphens with ones that a shell rejects.
func escape(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`).Replace(text)
	text = regexp.MustCompile(`[^\x00-\x7f]`).ReplaceAllStringFunc(text, func(c string) string { return fmt.Sprintf(`\[u%04X]`, []rune(c)[0]) })

	return regexp.MustCompile(`(?m)^\.`).ReplaceAllString(text, `\&.`)
}

func (p *page) section(title, roff string) {
	if roff = strings.TrimRight(roff, "\n"); roff != "" {
		fmt.Fprintf(&p.Builder, ".SH %s\n%s\n", title, roff)
	}
}

// prose formats paragraphs. roff rewraps all lines but indented ones.
func prose(text string) string { return strings.ReplaceAll(escape(text), "\n\n", "\n.PP\n") }

func verbatim(text string) string {
	if text == "" {
		return ""
	}

	return ".nf\n" + escape(text) + "\n.fi"
}

func item(term, meaning string) string {
	return fmt.Sprintf(".TP\n\\fB%s\\fR\n%s\n", escape(term), escape(meaning))
}

// options converts pflag's list of flags, in which two or more spaces separate a flag from its description.
func options(usages string) string {
	var roff strings.Builder

	flag := regexp.MustCompile(`^ +(-.*?)  +(.*)`)

	for line := range strings.Lines(usages) {
		if match := flag.FindStringSubmatch(line); match != nil {
			roff.WriteString(item(match[1], match[2]))
		} else {
			roff.WriteString(escape(strings.TrimLeft(line, " ")))
		}
	}

	return roff.String()
}

func pageName(c *cobra.Command) string { return strings.ReplaceAll(c.CommandPath(), " ", "-") }

// commandPages returns the pages of a command and all its subcommands, by path.
func commandPages(c *cobra.Command, source string) map[string]string {
	pages, commands, related := map[string]string{}, "", "keelsond(8)"

	for _, sub := range c.Commands() {
		if sub.IsAvailableCommand() {
			commands += item(pageName(sub)+"(1)", sub.Short)
			maps.Copy(pages, commandPages(sub, source))
		}
	}

	if c.HasParent() {
		related = pageName(c.Parent()) + "(1), " + related
	}

	c.InitDefaultHelpFlag()
	c.InitDefaultVersionFlag()

	synopsis := c.UseLine()
	if commands != "" {
		synopsis = c.CommandPath() + " COMMAND [flags]"
	}

	p := newPage(pageName(c), 1, c.Short, source)
	p.section("SYNOPSIS", escape(synopsis))
	p.section("DESCRIPTION", prose(cmp.Or(c.Long, c.Short+".")))
	p.section("COMMANDS", commands)
	p.section("OPTIONS", options(c.LocalFlags().FlagUsages()+c.InheritedFlags().FlagUsages()))
	p.section("EXAMPLES", verbatim(c.Example))
	p.section("EXIT STATUS", item("0", "success")+item("1", "refused or failed")+item("2", "wrong usage"))
	p.section("SEE ALSO", escape(related))
	pages["man/man1/"+pageName(c)+".1"] = p.String()

	return pages
}

func daemonPage(help, source string) string {
	about, flags, _ := strings.Cut(help, "\n\nFlags:\n")

	p := newPage("keelsond", 8, "the Keelson node agent", source)
	p.section("SYNOPSIS", "keelsond [flags]")
	p.section("DESCRIPTION", prose(about+"\n\nIt runs as root, in keelson.service. When it stops, the kubelet keeps running, and the next daemon reattaches to it."))
	p.section("OPTIONS", options(flags))
	p.section("FILES", item("/etc/default/keelson", "the unit's environment, if the file exists; KEELSOND_FLAGS holds flags"))
	p.section("SEE ALSO", "keelson(1)")

	return p.String()
}
