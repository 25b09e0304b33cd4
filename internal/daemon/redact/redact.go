// Package redact masks secrets in the daemon's log and API responses.
//
// A setting is masked by its path, as in machineconfig.Mask. Free text has no paths and may quote the
// kubelet or a credential provider, so it is searched for the values that secret settings have had.
package redact

import (
	"slices"
	"strings"
	"sync/atomic"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/keelson-project/keelson/internal/base/mask"
)

// maxValues bounds memory. Secrets of earlier revisions are kept, because logs and exit reasons still quote them.
const maxValues = 512

// Redactor is safe for concurrent use. The zero value is ready to use.
type Redactor struct {
	known      mask.Known
	generation atomic.Uint64
}

// Generation changes whenever secrets are added. Results cached under an earlier generation are invalid.
func (r *Redactor) Generation() uint64 { return r.generation.Load() }

func (r *Redactor) remember(secrets []string) {
	r.known.Add(secrets, maxValues)
	r.generation.Add(1)
}

// Text masks the secrets in free text.
func (r *Redactor) Text(text string) string { return ByPattern(r.known.Hide(text)) }

// ByPattern masks only URL credentials and bootstrap tokens. Use it for text that may echo a
// caller's input, where Text would confirm a guessed secret.
func ByPattern(text string) string { return mask.Tokens(mask.URLCredentials(text)) }

// isFreeText decides by the name of a field in an API message or a resource.
func isFreeText(field string) bool {
	field = strings.ToLower(field)

	return slices.ContainsFunc([]string{"message", "reason", "warning", "progress", "error", "fix", "effect", "line", "await"},
		func(word string) bool { return strings.HasSuffix(field, word) || strings.HasSuffix(field, word+"s") })
}

// validUTF8 repairs file names and program output. Protobuf rejects a whole message for one invalid byte.
func validUTF8(text string) string { return strings.ToValidUTF8(text, "\ufffd") }

// Message returns a copy of an API message with valid UTF-8. Unless showSecrets is set, it masks
// the secrets in free text.
func (r *Redactor) Message(message proto.Message, showSecrets bool) proto.Message {
	message = proto.Clone(message)
	r.redactFields(message.ProtoReflect(), showSecrets)

	return message
}

func (r *Redactor) redactFields(message protoreflect.Message, showSecrets bool) {
	for field, value := range message.Range {
		redacted := func(item protoreflect.Value) protoreflect.Value {
			switch {
			case field.Kind() == protoreflect.MessageKind:
				r.redactFields(item.Message(), showSecrets)
			case field.Kind() != protoreflect.StringKind:
			case !showSecrets && isFreeText(string(field.Name())):
				item = protoreflect.ValueOfString(validUTF8(r.Text(item.String())))
			default:
				item = protoreflect.ValueOfString(validUTF8(item.String()))
			}

			return item
		}

		switch {
		case field.IsMap():
		case field.IsList():
			for i := range value.List().Len() {
				value.List().Set(i, redacted(value.List().Get(i)))
			}
		default:
			message.Set(field, redacted(value))
		}
	}
}

// Logger returns a logger that masks secrets in messages, and in string and error fields.
func (r *Redactor) Logger(logger *zap.Logger) *zap.Logger {
	return logger.WithOptions(zap.WrapCore(func(inner zapcore.Core) zapcore.Core { return core{inner, r} }))
}

type core struct {
	zapcore.Core

	redactor *Redactor
}

func (c core) With(fields []zapcore.Field) zapcore.Core {
	return core{c.Core.With(c.hide(fields)), c.redactor}
}

func (c core) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}

	return checked.AddCore(entry, c)
}

// Write calls Check on the inner core, which may be a sampler or several cores with their own levels.
func (c core) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	entry.Message = c.redactor.Text(entry.Message)
	c.Core.Check(entry, nil).Write(c.hide(fields)...)

	return nil
}

func (c core) hide(fields []zapcore.Field) []zapcore.Field {
	hidden := make([]zapcore.Field, len(fields))

	for i, field := range fields {
		if err, ok := field.Interface.(error); ok && field.Type == zapcore.ErrorType {
			field = zap.String(field.Key, err.Error())
		}

		if field.Type == zapcore.StringType {
			field.String = c.redactor.Text(field.String)
		}

		hidden[i] = field
	}

	return hidden
}
