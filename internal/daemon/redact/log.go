package redact

import (
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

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
