package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/keelson-project/keelson/internal/base/version"
)

// Main is all that a daemon's main function needs. It parses keelsond's flags, with the
// options as their defaults, runs until SIGINT or SIGTERM, and exits.
func Main(options ...Option) {
	// Otherwise Go ends the process if it logs while journald is stopped. Child processes would inherit signal.Ignore.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := runCommand(ctx, newSettings(options), os.Args, os.Stdout, os.Stderr)

	stop()
	os.Exit(code)
}

// Run runs the daemon until ctx ends, and reads the config directory again on SIGHUP.
// The kubelet keeps running afterwards, and the next daemon supervises it.
func Run(ctx context.Context, options ...Option) error { return run(ctx, newSettings(options)) }

func runCommand(ctx context.Context, s *settings, args []string, stdout, stderr io.Writer) int {
	name := filepath.Base(args[0])
	flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&s.configDir, "config-dir", s.configDir, "the directory of config.yaml and patches/")
	flags.StringVar(&s.stateDir, "state-dir", s.stateDir, "where revisions, pinned kubelets and the kubelet's log are kept")
	flags.StringVar(&s.socket, "socket", s.socket, "the API's Unix socket")
	flags.StringVar(&s.listen, "listen", s.listen, "also serve the API on this TCP `address`, such as :50000, with mutual TLS")
	flags.StringVar(&s.pkiDir, "pki-dir", s.pkiDir, "the directory of ca.crt, server.crt and server.key for --listen; keelson pki init creates them")
	flags.StringVar(&s.metricsListen, "metrics-listen", s.metricsListen, "serve /metrics, /healthz and /readyz on this TCP `address`, over plain HTTP")
	level := flags.String("log-level", "info", "debug, info, warn or error")
	format := flags.String("log-format", "text", "text or json")
	showVersion := flags.Bool("version", false, "print the version")
	flags.Usage = func() {
		_, _ = fmt.Fprintf(stdout, "%s runs the kubelet from a machine config. SIGHUP makes it read the config again.\n\nFlags:\n%s", name, flags.FlagUsages())
	}

	err := flags.Parse(args[1:])

	switch {
	case err != nil:
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q; to run a command, use keelson", flags.Arg(0))
	case (s.listen == "") != (s.pkiDir == ""):
		err = errors.New("--listen and --pki-dir must be used together; `keelson pki init` creates the certificates")
	case s.logger == nil:
		s.logger, err = newLogger(stderr, *level, *format)
	}

	switch {
	case errors.Is(err, pflag.ErrHelp):
		return 0
	case err != nil:
		_, _ = fmt.Fprintf(stderr, "%s: %v\nSee %[1]s --help.\n", name, err)

		return 2
	case *showVersion:
		_, _ = fmt.Fprintln(stdout, name, version.String())

		return 0
	}

	if err := run(ctx, s); err != nil {
		s.logger.Error(err.Error())

		return 1
	}

	return 0
}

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
