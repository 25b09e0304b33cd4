package node

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/mask"
	"github.com/keelson-project/keelson/internal/base/unitsyntax"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/sanitize"
	"github.com/keelson-project/keelson/internal/platform/statedir"
)

// daemonDefaults is the environment file of keelsond's unit.
const daemonDefaults = "/etc/default/keelson"

func support(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "support --output FILE.tar.gz",
		Short: "Collect what a bug report needs into one archive, without secrets",
		Long: "Collect the status, resources, config, history, events, logs, host checks and versions into one archive, with secrets masked.\n" +
			"As root on the node, it also works while keelsond is down. index.txt in the archive says what could not be collected, and why.",
		Example: "  sudo keelson support --output worker-1.tar.gz\n  keelson support --node worker-1 --output worker-1.tar.gz",
		Args:    cobra.NoArgs,
	}
	source := &collector{Connection: c}
	output := command.Flags().StringP("output", "o", "", "the `FILE` to create, or - for standard output")
	command.Flags().StringVar(&source.stateDir, "state-dir", statedir.Default, "keelsond's state directory, unless "+daemonDefaults+" sets it")
	command.Flags().StringVar(&source.configDir, "config-dir", configDir, "keelsond's config directory, unless "+daemonDefaults+" sets it")
	command.Flags().DurationVar(&source.timeout, "timeout", 30*time.Second, "how long to wait for each part; longer on a slow host")

	command.RunE = func(command *cobra.Command, _ []string) error {
		if *output == "-" && t.Out.IsTerminal() {
			return term.Usagef("an archive cannot be written to a terminal; redirect the output, or run ssh without -t")
		} else if err := source.checkFlags(command.Flags(), *output); err != nil {
			return err
		}

		files, err := source.collect(command.Context())
		if err != nil {
			return err
		}

		return writeBundle(t, *output, files)
	}

	return command
}

func (c *collector) checkFlags(flags *pflag.FlagSet, output string) error {
	switch {
	case output != "-" && !strings.HasSuffix(output, ".tar.gz") && !strings.HasSuffix(output, ".tgz"):
		return term.Usagef("give --output a file name that ends in .tar.gz, or - for standard output")
	case c.timeout <= 0:
		return term.Usagef("--timeout must be positive, such as 30s")
	case c.remote() && (flags.Changed("state-dir") || flags.Changed("config-dir")):
		return term.Usagef("--state-dir and --config-dir are for this machine only; omit them with --node")
	case !c.remote():
		text, _ := os.ReadFile(daemonDefaults)
		useDaemonFlags(flags, string(text))
	}

	return checkNew(output)
}

// useDaemonFlags takes the paths that were not given from KEELSOND_FLAGS in an environment file.
func useDaemonFlags(flags *pflag.FlagSet, environmentFile string) {
	var words []string

	assignments, _ := unitsyntax.EnvironmentFile(environmentFile)
	for _, assignment := range assignments {
		if assignment.Name == "KEELSOND_FLAGS" {
			words = unitsyntax.Words(assignment.Value)
		}
	}

	daemon := pflag.NewFlagSet("keelsond", pflag.ContinueOnError)
	daemon.ParseErrorsAllowlist.UnknownFlags, daemon.Usage = true, func() {}

	for _, name := range []string{"state-dir", "config-dir", "socket"} {
		if !flags.Changed(name) {
			daemon.Var(flags.Lookup(name).Value, name, "")
		}
	}

	_ = daemon.Parse(words) // the daemon reports its own wrong flags, in its log
}

func checkNew(output string) error {
	if output == "-" {
		return nil
	} else if _, err := os.Lstat(output); err == nil {
		return fmt.Errorf("%s exists; remove it, or give --output another name", output)
	} else if _, err := os.Stat(filepath.Dir(output)); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no directory %s; create it, or give --output another name", filepath.Dir(output))
	}

	return nil
}

// part is one file of the bundle, and the code that prints it.
type part struct {
	name, about string
	print       printFunc
}

// bundleFile is a part's output. With err, the text is incomplete or empty.
type bundleFile struct {
	name, about, text string
	err               error
}

// within gives up on work that takes too long. It may still be running then, blocked on a dead disk, for example.
func within[T any](ctx context.Context, timeout time.Duration, work func(context.Context) (T, error)) (value T, _ error) {
	type result struct {
		value T
		err   error
	}

	ctx, cancel := clock.WithTimeout(ctx, timeout)
	defer cancel()

	done := make(chan result, 1)

	go func() { value, err := work(ctx); done <- result{value, err} }()

	select {
	case r := <-done:
		if r.err == nil || ctx.Err() == nil {
			return r.value, r.err
		}
	case <-ctx.Done():
	}

	return value, fmt.Errorf("no answer in %s", timeout)
}

// capture returns what a printer writes to either stream.
func capture(ctx context.Context, timeout time.Duration, printer printFunc) (string, error) {
	return within(ctx, timeout, func(ctx context.Context) (string, error) {
		var out strings.Builder

		err := printer(ctx, term.New(nil, &out, &out))
		if errors.Is(err, term.ErrReported) { // an unhealthy node, or a failed check
			err = nil
		}

		return out.String(), err
	})
}

// collect runs all parts at once, so that those that hang cost one timeout together. Everything passes the sanitizer.
func (c *collector) collect(ctx context.Context) ([]bundleFile, error) {
	if err := c.connect(ctx); err != nil {
		return nil, err
	}

	var running sync.WaitGroup

	parts := c.parts()
	files := make([]bundleFile, len(parts))

	for i, p := range parts {
		running.Go(func() {
			text, err := capture(ctx, c.timeout, p.print)
			if files[i] = (bundleFile{name: p.name, about: p.about, text: c.sanitizer.Text(text)}); err != nil {
				files[i].err = errors.New(c.sanitizer.Text(err.Error()))
			}
		})
	}

	if running.Wait(); ctx.Err() != nil {
		return nil, errors.New("interrupted; nothing was written")
	}

	return append([]bundleFile{{name: "index.txt", text: c.index(files)}}, files...), nil
}

func (c *collector) index(files []bundleFile) string {
	var out strings.Builder

	t := term.New(nil, &out, &out)
	t.Printf("Keelson support bundle of %s, collected at %s", c.nodeName(), time.Now().Format(time.DateTime+" MST (-07:00)"))

	if c.agentErr != nil {
		t.Printf("The agent could not be asked, so the state directory was read instead: %s", c.sanitizer.Text(c.agentErr.Error()))
	}

	t.Printf("")

	for _, file := range files {
		t.Printf("%-22s %s", file.name, file.about)

		if file.err != nil {
			t.Printf("%22s %s", "", file.problem())
		}
	}

	t.Printf("\nSecrets are replaced with %s, and output that may hold unknown ones with %s.\n"+
		"Never included: the config files as they were written, old revisions' contents, certificates' keys and pods' logs.\n"+
		"Names and addresses are not masked, nor is a secret in an unexpected place, such as a label.", mask.Hidden, sanitize.LeftOut)

	return out.String()
}

func (f bundleFile) problem() string {
	if f.text == "" {
		return "not collected: " + indent(f.err.Error())
	}

	return "incomplete: " + indent(f.err.Error())
}

func writeBundle(t *term.Term, output string, files []bundleFile) error {
	archive, err := archiveOf(files)
	if err != nil {
		return err
	}

	for _, file := range files {
		if file.err != nil {
			t.Notef("%s: %s", file.name, file.problem())
		}
	}

	if output == "-" {
		return t.Raw(archive)
	} else if err := checkNew(output); err != nil {
		return err
	} else if err := fsutil.Copy(output, bytes.NewReader(archive), 0o600); err != nil {
		return fmt.Errorf("%w; give --output another place, or - for standard output", err)
	}

	t.Printf("Wrote %s. Secrets are masked, but names and addresses are not, so look through it before you share it.", output)

	return nil
}

func archiveOf(files []bundleFile) ([]byte, error) {
	var out bytes.Buffer

	compressed := gzip.NewWriter(&out)
	archive, now := tar.NewWriter(compressed), time.Now().Truncate(time.Second)

	for _, file := range files {
		if file.text == "" && file.err != nil {
			continue
		}

		if err := archive.WriteHeader(&tar.Header{Name: "keelson-support/" + file.name, Mode: 0o600, Size: int64(len(file.text)), ModTime: now}); err != nil {
			return nil, err
		} else if _, err := archive.Write([]byte(file.text)); err != nil {
			return nil, err
		}
	}

	err := errors.Join(archive.Close(), compressed.Close())

	return out.Bytes(), err
}
