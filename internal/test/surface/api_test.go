//go:build linux

package surface_test

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/resources"
)

type list[T any] interface {
	Len() int
	Get(int) T
}

func each[T any](items list[T], visit func(T)) {
	for i := range items.Len() {
		visit(items.Get(i))
	}
}

type scope interface {
	Messages() protoreflect.MessageDescriptors
	Enums() protoreflect.EnumDescriptors
}

func protos(*testing.T) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }

	var walk func(scope)

	walk = func(s scope) {
		each(s.Enums(), func(enum protoreflect.EnumDescriptor) {
			each(enum.Values(), func(v protoreflect.EnumValueDescriptor) {
				add("enum %s %s = %d", enum.FullName(), v.Name(), v.Number())
			})
		})
		each(s.Messages(), func(message protoreflect.MessageDescriptor) {
			add("message %s", message.FullName())
			each(message.Fields(), func(f protoreflect.FieldDescriptor) { add("field %s = %d %s", f.FullName(), f.Number(), shapeOf(f)) })
			walk(message)
		})
	}

	protoregistry.GlobalFiles.RangeFilesByPackage(keelsonv1.File_keelson_v1_node_proto.Package(), func(file protoreflect.FileDescriptor) bool {
		walk(file)
		each(file.Services(), func(service protoreflect.ServiceDescriptor) {
			each(service.Methods(), func(m protoreflect.MethodDescriptor) {
				add("rpc %s(%s) %s, streams %t %t", m.FullName(), m.Input().FullName(), m.Output().FullName(), m.IsStreamingClient(), m.IsStreamingServer())
			})
		})

		return true
	})

	return lines
}

func shapeOf(f protoreflect.FieldDescriptor) string {
	shape := f.Kind().String()

	if f.Message() != nil {
		shape = string(f.Message().FullName())
	} else if f.Enum() != nil {
		shape = string(f.Enum().FullName())
	}

	if f.IsList() {
		shape = "repeated " + shape
	}

	if f.ContainingOneof() != nil {
		shape += " in " + string(f.ContainingOneof().Name())
	}

	return shape
}

// resourceTypes skips the specs, which goNames records with their tags.
func resourceTypes(*testing.T) (lines []string) {
	for _, r := range resources.All() {
		definition := r.ResourceDefinition()
		for _, alias := range definition.Aliases {
			lines = append(lines, fmt.Sprintf("%s in %s as %s", definition.Type, definition.DefaultNamespace, alias))
		}
	}

	return lines
}
