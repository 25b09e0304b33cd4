package node

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

const (
	formatTable    = "table"
	formatJSONPath = "jsonpath="
)

// query is what get was asked for.
type query struct {
	*printer

	id       string
	selector labels.Selector
}

func get(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:     "get TYPE [ID]",
		Short:   "Show resources; `get rd` lists the types",
		Example: "  keelson get controllers\n  keelson get kubeletspec -o yaml\n  keelson get service -w\n  keelson get spec -o jsonpath='{.spec.config.maxPods}'",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || len(args) > 2 {
				return term.Usagef("get takes a type, and perhaps an ID; `keelson get rd` lists the types")
			}

			return nil
		},
	}
	format, showSecrets := term.AddFormat(command, formatTable, term.YAML, term.JSON, formatJSONPath), term.AddShowSecrets(command)
	watch := command.Flags().BoolP("watch", "w", false, "go on showing changes")
	selector := command.Flags().StringP("selector", "l", "", "only resources with these labels, such as a=b,!c")

	command.RunE = func(command *cobra.Command, args []string) (err error) {
		q := query{id: strings.Join(args[1:], "")}

		if q.selector, err = labels.Parse(*selector); err != nil {
			return term.Usagef("--selector: %v", err)
		}

		if q.printer, err = newPrinter(t, format, *showSecrets); err != nil {
			return err
		}

		return c.with(command.Context(), func(agent *client.Client) error {
			if q.definition, err = findType(command.Context(), agent.State(), args[0]); err != nil {
				return err
			}

			if *watch {
				return q.watch(command.Context(), agent.State())
			}

			return q.list(command.Context(), agent.State())
		})
	}

	return command
}

func findType(ctx context.Context, st state.State, name string) (*meta.ResourceDefinitionSpec, error) {
	definitions, err := safe.StateListAll[*meta.ResourceDefinition](ctx, st)
	if err != nil {
		return nil, err
	}

	var known []string

	for definition := range definitions.All() {
		spec := definition.TypedSpec()
		if lower := strings.ToLower(name); lower == spec.ID() || slices.Contains(spec.AllAliases, lower) {
			return spec, nil
		}

		known = append(known, strings.ToLower(spec.DisplayType))
	}

	return nil, fmt.Errorf("there is no type %q; the types are %s", name, strings.Join(known, ", "))
}

func (q query) kind() resource.Kind {
	return resource.NewMetadata(q.definition.DefaultNamespace, q.definition.Type, "", resource.VersionUndefined)
}

func (q query) matches(r resource.Resource) bool {
	return (q.id == "" || q.id == r.Metadata().ID()) && q.selector.Matches(labels.Set(r.Metadata().Labels().Raw()))
}

func (q query) list(ctx context.Context, st state.State) error {
	list, err := st.List(ctx, q.kind())
	if err != nil {
		return err
	}

	// Revisions are numbers, and 10 comes after 9.
	slices.SortStableFunc(list.Items, func(a, b resource.Resource) int {
		if x, y := a.Metadata().ID(), b.Metadata().ID(); strings.Trim(x+y, "0123456789") == "" {
			return len(x) - len(y)
		}

		return 0
	})

	var found []item

	for _, r := range list.Items {
		if q.matches(r) {
			found = append(found, item{Resource: r})
		}
	}

	switch {
	case len(found) > 0:
		return q.print(found...)
	case q.id != "":
		return fmt.Errorf("there is no %s %q; leave the ID out to list them", q.definition.DisplayType, q.id)
	default:
		q.Notef("There is no such %s. If one is due, `keelson status` says what the node waits for.", q.definition.DisplayType)

		return nil
	}
}

func (q query) watch(ctx context.Context, st state.State) error {
	events := make(chan state.Event)
	if err := st.WatchKind(ctx, q.kind(), events, state.WithBootstrapContents(true)); err != nil {
		return err
	}

	// What is there at the start is printed together, so that its columns line up.
	var pending []item

	for started := false; ; {
		var event state.Event

		select {
		case <-ctx.Done():
			return nil
		case event = <-events:
		}

		switch {
		case event.Type == state.Errored && ctx.Err() == nil:
			return event.Error
		case event.Type == state.Bootstrapped:
			started = true
		case event.Type != state.Noop && event.Resource != nil && q.matches(event.Resource):
			pending = append(pending, item{event.Resource, strings.ToLower(event.Type.String())})
		}

		if started && len(pending) > 0 {
			if err := q.print(pending...); err != nil {
				return err
			}

			pending = nil
		}
	}
}
