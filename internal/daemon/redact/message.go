package redact

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Message returns a copy of an API message with valid UTF-8. Unless showSecrets is set, it masks
// the secrets in free text.
func (r *Redactor) Message(message proto.Message, showSecrets bool) proto.Message {
	message = proto.Clone(message)

	rewriteFields(message.ProtoReflect(), func(field, text string) string {
		if !showSecrets && isFreeText(field) {
			text = r.Text(text)
		}

		return validUTF8(text)
	})

	return message
}

func rewriteFields(message protoreflect.Message, replace func(field, text string) string) {
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		changed := func(item protoreflect.Value) protoreflect.Value {
			if field.Kind() == protoreflect.MessageKind {
				rewriteFields(item.Message(), replace)
			} else if field.Kind() == protoreflect.StringKind {
				return protoreflect.ValueOfString(replace(string(field.Name()), item.String()))
			}

			return item
		}

		switch {
		case field.IsMap():
		case field.IsList():
			for i := range value.List().Len() {
				value.List().Set(i, changed(value.List().Get(i)))
			}
		default:
			message.Set(field, changed(value))
		}

		return true
	})
}
