package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/safe"
	"k8s.io/apimachinery/pkg/labels"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/base/version"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/platform/sanitize"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources"
	"github.com/keelson-project/keelson/resources/config"
)

// logLines is how many of a log's last lines a bundle has.
const logLines = 20000

// collector gets the parts of a support bundle: from the agent, or else from this machine's files, unless the node is remote.
type collector struct {
	*Connection

	stateDir, configDir string
	timeout             time.Duration

	peer peer
	// agentErr is why the agent cannot be asked, and filesErr why this machine's files cannot be used.
	agentErr, filesErr error
	sanitizer          *sanitize.Sanitizer
}

// connect finds out what can be read, and learns the secrets to mask. It fails only if there is no node to read.
func (c *collector) connect(ctx context.Context) error {
	peers, err := c.peers()
	if err != nil {
		return err
	} else if len(peers) > 1 {
		return term.Usagef("a bundle is for one node, not %d; give one --node", len(peers))
	}

	c.peer, c.filesErr = peers[0], errors.New("it can be read only on the node itself; run `keelson support` there")

	if !c.remote() {
		c.sanitizer, c.filesErr = within(ctx, c.timeout, func(context.Context) (*sanitize.Sanitizer, error) {
			sanitizer, err := sanitize.ForNode(c.stateDir)
			if layers, _ := machineconfig.ReadDir(c.configDir); err == nil {
				sanitizer.LearnLayers(layers)
			}

			return sanitizer, err
		})
	}

	c.sanitizer = cmp.Or(c.sanitizer, &sanitize.Sanitizer{})

	// A hung agent costs this wait once, and not for each part.
	active, err := within(ctx, c.timeout/3, func(ctx context.Context) (text string, err error) {
		err = c.with(ctx, func(agent *client.Client) error {
			text, _ = activeConfig(ctx, agent) // only an admin may read it
			_, err := agent.Version(ctx)

			return err
		})

		return text, err
	})
	if err != nil && c.remote() {
		return fmt.Errorf("%s: %w; while keelsond is down, run `keelson support` on the node", c.peer.address, err)
	}

	loaded, _ := machineconfig.LoadMerged(active)
	c.sanitizer.Learn(loaded)
	c.agentErr = err

	return nil
}

func (c *collector) nodeName() string {
	if c.remote() {
		return c.peer.address
	}

	name, _ := os.Hostname()

	return name
}

func (c *collector) parts() []part {
	return []part{
		{"versions.txt", "the versions of Keelson and of the host's software", c.versions},
		{"status.txt", "`keelson status`, followed by all of it as YAML", c.fromAgent(statusPart)},
		{"events.txt", "`keelson events`", c.either(eventsPart, c.storedEvents)},
		{"history.txt", "`keelson history`", c.either(historyPart, c.storedHistory)},
		{"doctor.txt", "`keelson doctor`", c.hostChecks},
		{"resources.yaml", "`keelson get -o yaml` for each type that is not sensitive", c.fromAgent(resourcesPart)},
		{"config-active.yaml", "the active revision's config, merged", c.either(configPart, c.storedConfig)},
		{"config-directory.yaml", "the config directory as it is now, merged", c.fromFiles(c.directoryConfig)},
		{"kubelet.log", fmt.Sprintf("the last %d lines of the kubelet's log", logLines), c.either(logPart, c.storedLog)},
		{"keelsond.log", fmt.Sprintf("the last %d lines of the daemon's log, from the journal", logLines), c.fromFiles(journalPart)},
	}
}

type (
	printFunc      = func(context.Context, *term.Term) error
	agentPrintFunc = func(context.Context, *term.Term, *client.Client) error
)

func (c *collector) fromAgent(printer agentPrintFunc) printFunc {
	return func(ctx context.Context, t *term.Term) error {
		if c.agentErr != nil {
			return errors.New("only the agent has it, and that does not answer")
		}

		return c.with(ctx, func(agent *client.Client) error { return printer(ctx, t, agent) })
	}
}

func (c *collector) fromFiles(printer printFunc) printFunc {
	return func(ctx context.Context, t *term.Term) error {
		if c.filesErr != nil {
			return c.filesErr
		}

		return printer(ctx, t)
	}
}

// either leaves half of the time for the files, if they can be read.
func (c *collector) either(agent agentPrintFunc, files printFunc) printFunc {
	switch {
	case c.agentErr != nil:
		return c.fromFiles(files)
	case c.filesErr != nil:
		return c.fromAgent(agent)
	}

	return func(ctx context.Context, t *term.Term) error {
		if text, err := capture(ctx, c.timeout/2, c.fromAgent(agent)); err == nil {
			return t.Raw([]byte(text))
		}

		return files(ctx, t)
	}
}

func (c *collector) versions(ctx context.Context, t *term.Term) error {
	rows := [][]string{{"keelson", version.String()}}

	text, err := capture(ctx, c.timeout/2, c.fromAgent(func(ctx context.Context, t *term.Term, agent *client.Client) error {
		response, err := agent.Version(ctx)
		t.Printf("%s", response.GetVersion())

		return err
	}))
	if err == nil {
		rows = append(rows, []string{"running agent", text})
	}

	for _, line := range []string{"keelsond --version", "containerd --version", "runc --version", "systemctl --version", "uname -srm", "grep ^PRETTY_NAME= /etc/os-release"} {
		if words := strings.Fields(line); !c.remote() {
			text, err := within(ctx, c.timeout/15, func(ctx context.Context) ([]byte, error) {
				return exec.CommandContext(ctx, words[0], words[1:]...).Output()
			})
			if err != nil {
				text = []byte(err.Error())
			}

			first, _, _ := strings.Cut(string(text), "\n")
			rows = append(rows, []string{line, first})
		}
	}

	(&term.Table{Out: t.Out}).Print(rows...)

	return nil
}

func statusPart(ctx context.Context, t *term.Term, agent *client.Client) error {
	status, err := agent.Status(ctx)
	if err != nil {
		return err
	}

	printStatus(t, status, time.Now())
	t.Printf("\n---")

	return t.Message(term.YAML, status)
}

func eventsPart(ctx context.Context, t *term.Term, agent *client.Client) error {
	var found []nodeEvent

	err := new(eventReader).stream(ctx, agent, false, func(e nodeEvent) error { found = append(found, e); return nil })

	return cmp.Or(newEventPrinter(t, term.Text).print(found...), err)
}

func (c *collector) storedEvents(_ context.Context, t *term.Term) error {
	found, err := new(eventReader).stored(eventlog.In(c.stateDir))

	return cmp.Or(newEventPrinter(t, term.Text).print(found...), err)
}

func historyPart(ctx context.Context, t *term.Term, agent *client.Client) error {
	history, err := agent.History(ctx)
	if err == nil {
		printHistory(t, history)
	}

	return err
}

// storedHistory shows each revision's stored phase as its state. Only the agent knows which one runs.
func (c *collector) storedHistory(_ context.Context, t *term.Term) error {
	history := &keelsonv1.HistoryResponse{}

	for r, err := range statedir.Revisions(c.stateDir) {
		if err != nil {
			return err
		}

		history.Revisions = slices.Insert(history.Revisions, 0, r.Proto())
	}

	printHistory(t, history)

	return nil
}

func (c *collector) hostChecks(ctx context.Context, t *term.Term) error {
	outcomes, err := hostOutcomes(ctx, t, c.Connection, "", c.configDir)
	if err != nil {
		return err
	}

	return printOutcomes(t, term.Text, outcomes)
}

// resourcesPart leaves out the types that a custom daemon has added, because their secrets are unknown.
func resourcesPart(ctx context.Context, t *term.Term, agent *client.Client) error {
	definitions, err := safe.StateListAll[*meta.ResourceDefinition](ctx, agent.State())
	if err != nil {
		return err
	}

	var failures []error

	for definition := range definitions.All() {
		q := query{definition: definition.TypedSpec(), selector: labels.Everything()}

		switch builtIn := slices.ContainsFunc(resources.All(), func(r meta.ResourceWithRD) bool { return r.ResourceDefinition().Type == q.definition.Type }); {
		case q.definition.Sensitivity == meta.Sensitive || q.definition.DefaultNamespace == meta.NamespaceName:
		case !builtIn:
			failures = append(failures, fmt.Errorf("%s is left out: it is not a built-in type, so its secrets are unknown", q.definition.Type))
		default:
			found, err := q.list(ctx, agent.State())
			if len(found) > 0 {
				t.Printf("---")
			}

			failures = append(failures, err, (&printer{Term: t, format: term.YAML}).print(q.definition, found...))
		}
	}

	return errors.Join(failures...)
}

func activeConfig(ctx context.Context, agent *client.Client) (string, error) {
	active, err := safe.StateGetByID[*config.MachineConfig](ctx, agent.State(), config.MachineConfigID)
	if err != nil {
		return "", err
	}

	return active.TypedSpec().YAML, nil
}

func configPart(ctx context.Context, t *term.Term, agent *client.Client) error {
	text, err := activeConfig(ctx, agent)
	if err != nil {
		return err
	}

	return printMasked(t, []byte(text))
}

func (c *collector) storedConfig(_ context.Context, t *term.Term) error {
	for r, err := range statedir.Revisions(c.stateDir) {
		if err != nil {
			return err
		} else if len(r.Layers) > 0 && !r.RolledBack() {
			return printMerged(t, r.AllLayers())
		}
	}

	return fmt.Errorf("%s has no revision that could run", c.stateDir)
}

func (c *collector) directoryConfig(_ context.Context, t *term.Term) error {
	layers, problems := machineconfig.ReadDir(c.configDir)
	if err := problems.Err(); err != nil {
		return err
	} else if len(layers) == 0 {
		return fmt.Errorf("%s has no config.yaml", c.configDir)
	}

	return printMerged(t, layers)
}

// printMerged prints only a valid config. Secrets are found by their keys, so a patch or a misspelt key would hide them.
func printMerged(t *term.Term, layers []machineconfig.Layer) error {
	loaded, problems := machineconfig.Load(layers[0], layers[1:]...)
	if err := problems.Err(); err != nil {
		return fmt.Errorf("an invalid config cannot be masked for certain:\n%w", err)
	}

	text, err := loaded.YAML()
	if err != nil {
		return err
	}

	return printMasked(t, text)
}

func printMasked(t *term.Term, config []byte) error {
	text, err := machineconfig.Mask(config)
	if err != nil {
		return err
	}

	return t.Documents(term.YAML, text)
}

func logPart(ctx context.Context, t *term.Term, agent *client.Client) error {
	for response, err := range agent.Logs(ctx, &keelsonv1.LogsRequest{Tail: new(uint32(logLines)), Sanitize: true}) {
		if err != nil {
			return err
		} else if !response.GetSanitized() {
			return errors.New("this agent is too old to mask its log for a bundle; run `keelson support` on the node")
		}

		t.Printf("%s", response.GetLine())
	}

	return nil
}

func (c *collector) storedLog(ctx context.Context, t *term.Term) error {
	return c.sanitizer.KubeletLog(ctx, kubeletlog.In(c.stateDir), kubeletlog.Query{Tail: logLines}, func(line string) error { t.Printf("%s", line); return nil })
}

// journalPart selects the daemon's output and what systemd says about its unit. Other entries of that unit may be the kubelet's.
func journalPart(ctx context.Context, t *term.Term) error {
	out, err := exec.CommandContext(ctx, "journalctl", "--no-pager", "--quiet", "--output=short-iso", fmt.Sprint("--lines=", logLines),
		"_SYSTEMD_UNIT=keelson.service", "_TRANSPORT=stdout", "+", "_PID=1", "UNIT=keelson.service").Output()
	if err != nil {
		return fmt.Errorf("journalctl: %w", err)
	} else if len(out) == 0 {
		return errors.New("the journal has no entry of keelson.service")
	}

	t.Printf("%s", strings.TrimSuffix(string(out), "\n"))

	return nil
}
