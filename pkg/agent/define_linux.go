package agent

import (
	"context"
	"fmt"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/protobuf"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/cosi-project/runtime/pkg/state/registry"
)

// define publishes the types and their namespaces, for clients to discover. It fails at startup on two
// mistakes that COSI would only report at the first read: a type that cannot be served, and an alias used twice.
func define(ctx context.Context, st state.State, types []meta.ResourceWithRD) error {
	aliases, namespaces := map[string]string{}, map[string]bool{}

	for _, t := range types {
		definition := t.ResourceDefinition()
		if err := definition.Fill(); err != nil {
			return fmt.Errorf("define the type %s: %w", definition.Type, err)
		}

		for _, alias := range definition.AllAliases {
			if owner, taken := aliases[alias]; taken && owner != definition.Type {
				return fmt.Errorf("define the type %s: %s already has the alias %q; set SkipAutomaticAliases, and list others", definition.Type, owner, alias)
			}

			aliases[alias] = definition.Type
		}

		sample := t.DeepCopy()
		*sample.Metadata() = resource.NewMetadata(definition.DefaultNamespace, definition.Type, "sample", resource.VersionUndefined)

		if _, err := protobuf.FromResource(sample); err != nil {
			return fmt.Errorf("define the type %s: %w; see protobuf.RegisterDynamic", definition.Type, err)
		}

		if err := registry.NewResourceRegistry(st).Register(ctx, t); err != nil {
			return fmt.Errorf("define the type %s: %w", definition.Type, err)
		}

		namespaces[definition.DefaultNamespace] = true
	}

	for namespace := range namespaces {
		if err := registry.NewNamespaceRegistry(st).Register(ctx, namespace, ""); err != nil {
			return err
		}
	}

	return nil
}
