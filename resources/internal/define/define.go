// Package define holds what the declarations of all resource types have in common.
package define

import (
	"strings"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/protobuf"
	"github.com/cosi-project/runtime/pkg/resource/typed"
	"github.com/siderolabs/gen/ensure"
)

// Type defines a type named <Plural>.<namespace>.keelson.dev. Its aliases are the plural and
// those given, which are separated by spaces: COSI's automatic ones clash with each other.
func Type(name resource.Type, aliases string, columns ...meta.PrintColumn) meta.ResourceDefinitionSpec {
	parts := strings.Split(name, ".")

	return meta.ResourceDefinitionSpec{
		Type:                 name,
		DefaultNamespace:     parts[1],
		Aliases:              append([]string{strings.ToLower(parts[0])}, strings.Fields(aliases)...),
		SkipAutomaticAliases: true,
		PrintColumns:         columns,
	}
}

// Sensitive marks a type as holding secrets.
func Sensitive(definition meta.ResourceDefinitionSpec) meta.ResourceDefinitionSpec {
	definition.Sensitivity = meta.Sensitive

	return definition
}

// Column is a table column that shows the given path of the spec.
func Column(name, path string) meta.PrintColumn {
	return meta.PrintColumn{Name: name, JSONPath: "{" + path + "}"}
}

// New makes a resource in its type's namespace.
func New[E typed.Extension, S typed.DeepCopyable[S]](id resource.ID, spec S) *typed.Resource[S, E] {
	var extension E

	definition := extension.ResourceDefinition()

	return typed.NewResource[S, E](resource.NewMetadata(definition.DefaultNamespace, definition.Type, id, resource.VersionUndefined), spec)
}

// Register makes a type serializable for gRPC.
func Register[S typed.DeepCopyable[S], E typed.Extension](empty *typed.Resource[S, E]) {
	ensure.NoError(protobuf.RegisterDynamic[S](empty.ResourceDefinition().Type, empty))
}
