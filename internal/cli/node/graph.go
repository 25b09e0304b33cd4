package node

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

func graph(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:     "graph",
		Short:   "Draw the controllers and their resources, and mark those that are not ready",
		Example: "  keelson graph\n  keelson graph -o dot | dot -Tsvg > graph.svg",
		Args:    cobra.NoArgs,
	}
	format := term.AddFormat(command, term.Text, "mermaid", "dot", term.JSON, term.YAML)
	noState := command.Flags().Bool("no-state", false, "draw only the connections, without the controllers' states")

	command.RunE = func(command *cobra.Command, _ []string) error {
		fetch := func(agent *client.Client, ctx context.Context) (*keelsonv1.GraphResponse, error) {
			response, err := agent.Graph(ctx)

			for _, controller := range response.GetControllers() {
				if *noState {
					controller.State, controller.Message = "", ""
				}
			}

			return response, err
		}

		return show(command.Context(), t, c, format.Name, fetch, func(r *keelsonv1.GraphResponse) {
			if controllers := sortByFlow(r.GetControllers()); format.Name == term.Text {
				drawText(t, controllers)
			} else {
				draw(t, controllers, notations()[format.Name])
			}
		})
	}

	return command
}

// sortByFlow puts each controller after those that write its inputs. A cycle starts at its first name.
func sortByFlow(controllers []*keelsonv1.Controller) (ordered []*keelsonv1.Controller) {
	left := slices.Clone(controllers)
	isFree := func(reader *keelsonv1.Controller) bool {
		return !slices.ContainsFunc(left, func(writer *keelsonv1.Controller) bool {
			return writer != reader && slices.ContainsFunc(writer.GetOutputs(), func(output string) bool { return slices.Contains(reader.GetInputs(), output) })
		})
	}

	for len(left) > 0 {
		next := max(slices.IndexFunc(left, isFree), 0)
		ordered, left = append(ordered, left[next]), slices.Delete(slices.Clone(left), next, next+1)
	}

	return ordered
}

// mark is a controller's state, or "" if it is ready.
func mark(controller *keelsonv1.Controller) string {
	return strings.TrimPrefix(controller.GetState(), "ready")
}

func shortNames(types ...string) string {
	names := make([]string, len(types))
	for i, name := range types {
		names[i], _, _ = strings.Cut(name, ".")
	}

	return strings.Join(names, ", ")
}

func drawText(t *term.Term, controllers []*keelsonv1.Controller) {
	for _, c := range controllers {
		switch message, _, _ := strings.Cut(c.GetMessage(), "\n"); mark(c) {
		case "":
			t.Printf("%s", c.GetName())
		case "waiting":
			t.Out.Line(term.Yellow, fmt.Sprintf("%s  [%s]", c.GetName(), cmp.Or(message, "waiting")))
		default:
			t.Out.Line(term.Red, fmt.Sprintf("%s  [%s: %s]", c.GetName(), mark(c), message))
		}

		if len(c.GetInputs()) > 0 {
			t.Printf("  ◀─ %s", shortNames(c.GetInputs()...))
		}

		if len(c.GetOutputs()) > 0 {
			t.Printf("  ─▶ %s", shortNames(c.GetOutputs()...))
		}
	}
}

// notation has the format strings of a graph language. Those for nodes take an ID, a label and a colour.
type notation struct{ open, resource, controller, marked, edge, close string }

func notations() map[string]notation {
	return map[string]notation{
		"mermaid": {
			open: "flowchart TD", resource: `  %s["%s"]`, controller: `  %s(["%s"])`,
			marked: "  %s([\"%s\"])\n  style %[1]s fill:%[3]s,color:#000", edge: "  %s --> %s",
		},
		"dot": {
			open: "digraph keelson {", resource: `  %s [label="%s", shape=box];`, controller: `  %s [label="%s"];`,
			marked: `  %s [label="%s", style=filled, fillcolor="%s"];`, edge: "  %s -> %s;", close: "}",
		},
	}
}

func draw(t *term.Term, controllers []*keelsonv1.Controller, n notation) {
	// Names may come from third-party controllers, so keep only characters that are safe in both languages.
	unsafe := regexp.MustCompile(`[^\w./ -]`)
	label := func(name string) string { return unsafe.ReplaceAllString(name, "_") }

	ids := map[string]string{}
	declare := func(kind, name, format string, args ...any) string {
		if _, known := ids[kind+name]; !known {
			ids[kind+name] = fmt.Sprint(kind, len(ids))
			t.Printf(format, append([]any{ids[kind+name]}, args...)...)
		}

		return ids[kind+name]
	}

	t.Printf("%s", n.open)

	for _, c := range controllers {
		var id string

		if state := mark(c); state == "" {
			id = declare("c", c.GetName(), n.controller, label(c.GetName()))
		} else {
			id = declare("c", c.GetName(), n.marked, label(c.GetName())+": "+label(state), cmp.Or(map[string]string{"waiting": "#ffe08a"}[state], "#ffa8a8"))
		}

		for _, input := range c.GetInputs() {
			t.Printf(n.edge, declare("r", input, n.resource, label(shortNames(input))), id)
		}

		for _, output := range c.GetOutputs() {
			t.Printf(n.edge, id, declare("r", output, n.resource, label(shortNames(output))))
		}
	}

	if n.close != "" {
		t.Printf("%s", n.close)
	}
}
