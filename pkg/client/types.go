package client

import (
	"context"
	"slices"
	"strings"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/safe"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keelson-project/keelson/pkg/internal/spell"
)

// FindType returns the definition of a resource type that the node serves, given its name or an
// alias in any case. If there is none, the error has the code NotFound and suggests one.
func (c *Client) FindType(ctx context.Context, name string) (*meta.ResourceDefinitionSpec, error) {
	definitions, err := safe.StateListAll[*meta.ResourceDefinition](ctx, c.State())
	if err != nil {
		return nil, err
	}

	var aliases, types []string

	lower := strings.ToLower(name)

	for definition := range definitions.All() {
		spec := definition.TypedSpec()
		if lower == spec.ID() || slices.Contains(spec.AllAliases, lower) {
			return spec, nil
		}

		aliases, types = append(append(aliases, spec.AllAliases...), spec.ID()), append(types, strings.ToLower(spec.DisplayType))
	}

	if meant, ok := spell.Closest(lower, aliases); ok {
		return nil, status.Errorf(codes.NotFound, "there is no type %q; did you mean %q?", name, meant)
	}

	return nil, status.Errorf(codes.NotFound, "there is no type %q; the types are %s", name, strings.Join(types, ", "))
}
