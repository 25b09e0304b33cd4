package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/keelson-project/keelson/internal/version"
)

// Main is all that a daemon's main function needs. It takes keelsond's flags, whose defaults the
// options set, runs until SIGINT or SIGTERM, and exits.
func Main(options ...Option) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := runCommand(ctx, newSettings(options), os.Args, os.Stdout, os.Stderr)

	stop()
	os.Exit(code)
}

// Run runs the daemon until ctx ends, and reads the config directory again on SIGHUP.
// The kubelet is left running, for the next daemon to adopt.
func Run(ctx context.Context, options ...Option) error { return run(ctx, newSettings(options)) }

func runCommand(ctx context.Context, s *settings, args []string, stdout, stderr io.Writer) int {
	name := filepath.Base(args[0])
	flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&s.configDir, "config-dir", s.configDir, "the directory of config.yaml and patches/")
	flags.StringVar(&s.stateDir, "state-dir", s.stateDir, "where revisions, pinned kubelets and the kubelet's log are kept")
	flags.StringVar(&s.socket, "socket", s.socket, "the API's Unix socket")
	level := flags.String("log-level", "info", "debug, info, warn or error")
	format := flags.String("log-format", "text", "text or json")
	showVersion := flags.Bool("version", false, "print the version")
	flags.Usage = func() {
		_, _ = fmt.Fprintf(stdout, "%s runs the kubelet from a machine config. SIGHUP makes it read the config again.\n\nFlags:\n%s", name, flags.FlagUsages())
	}

	err := flags.Parse(args[1:])
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q; commands belong to keelson", flags.Arg(0))
	} else if err == nil && s.logger == nil {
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

	switch output := zapcore.Lock(zapcore.AddSync(out)); format {
	case "json":
		return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(config), output, threshold)), nil
	case "text":
		return zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(config), output, threshold)), nil
	default:
		return nil, fmt.Errorf("--log-format is text or json, not %q", format)
	}
}
