package agent

import (
	"bytes"
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

func newLogger(out io.Writer, level, format string) (*zap.Logger, error) {
	threshold, err := zapcore.ParseLevel(level)
	if err != nil {
		return nil, fmt.Errorf("--log-level is debug, info, warn or error, not %q", level)
	}

	config := zap.NewProductionEncoderConfig()
	config.EncodeTime = zapcore.ISO8601TimeEncoder

	switch output := zapcore.Lock(zapcore.AddSync(plainLines{out})); format {
	case "json":
		return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(config), output, threshold)), nil
	case "text":
		return zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(config), output, threshold)), nil
	default:
		return nil, fmt.Errorf("--log-format is text or json, not %q", format)
	}
}

// plainLines writes each log entry as one line, with control characters escaped.
// It uses JSON's escapes, so that JSON logs stay valid.
type plainLines struct{ io.Writer }

func (p plainLines) Write(entry []byte) (int, error) {
	line := make([]byte, 0, len(entry))

	for _, c := range string(bytes.TrimSuffix(entry, []byte("\n"))) {
		switch {
		case c == '\n':
			line = append(line, `\n`...)
		case c != '\t' && unicode.In(c, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			line = fmt.Appendf(line, `\u%04x`, c)
		default:
			line = utf8.AppendRune(line, c)
		}
	}

	_, err := p.Writer.Write(append(line, '\n'))

	return len(entry), err
}
