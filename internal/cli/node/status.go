package node

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/util/duration"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/base/version"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

func showStatus(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the node's state, and the root cause if it is unhealthy",
		Long:  "Show the node's state on one screen. The exit code is 1 if it is unhealthy, or if its config files differ from the active revision.",
		Args:  cobra.NoArgs,
	}
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, _ []string) error {
		return showAll(command.Context(), t, c, format.Name, (*client.Client).Status, func(status *keelsonv1.StatusResponse) { printStatus(t, status, time.Now()) })
	}

	return command
}

func printStatus(t *term.Term, status *keelsonv1.StatusResponse, now time.Time) {
	if status.GetHealthy() {
		t.Out.Line(term.Green, "Healthy")
	}

	for _, problem := range status.GetProblems() {
		printProblem(t, problem)
	}

	t.Printf("")
	(&term.Table{Out: t.Out}).Print(statusRows(status, now)...)

	for i, warning := range status.GetWarnings() {
		if i == 0 {
			t.Printf("")
		}

		if i == maxWarnings {
			t.Printf("There are %d more warnings; use -o yaml to see them all.", len(status.GetWarnings())-i)

			break
		}

		t.Out.Line(term.Yellow, "Warning: "+indent(warning))
	}
}

const (
	// maxWarnings keeps the root cause from scrolling off the screen.
	maxWarnings  = 10
	timeWithZone = "2006-01-02 15:04 MST"
)

// indent indents a message's later lines, so that they cannot be mistaken for the CLI's own output.
func indent(message string) string { return strings.ReplaceAll(message, "\n", "\n  ") }

func printProblem(t *term.Term, problem *keelsonv1.Problem) {
	switch message := indent(problem.GetMessage()); problem.GetState() {
	case "waiting":
		t.Out.Line(term.Yellow, "Not ready: "+message)
	case "invalid":
		t.Out.Line(term.Red, "Invalid config: "+message)
	default:
		t.Out.Line(term.Red, "Failing: "+message)
	}

	if problem.GetFix() != "" {
		t.Printf("  fix: %s", indent(problem.GetFix()))
	}

	for _, effect := range problem.GetEffects() {
		t.Printf("  effect: %s", indent(effect))
	}
}

// describeNode lists the conditions that are true.
func describeNode(node *keelsonv1.Node) string {
	parts := []string{"not Ready"}

	for _, condition := range node.GetConditions() {
		if condition.GetType() != "Ready" && condition.GetStatus() == "True" {
			parts = append(parts, condition.GetType())
		}
	}

	if node.GetReady() {
		parts[0] = "Ready"
	}

	if node.GetUnschedulable() {
		parts = append(parts, "cordoned")
	}

	switch state := strings.Join(parts, ", "); {
	case node.GetStale() && node.GetRegistered():
		return "not connected; last known state: " + state
	case node.GetStale():
		return "not connected yet"
	case !node.GetRegistered():
		return "Node not registered"
	default:
		return state + "; API server " + node.GetServerVersion()
	}
}

func statusRows(status *keelsonv1.StatusResponse, now time.Time) [][]string {
	kubelet := status.GetKubelet()
	node, revision := cmp.Or(status.GetNodename(), "no name yet"), "none"

	if addresses := status.GetAddresses(); len(addresses) > 0 {
		node += " (" + strings.Join(addresses, ", ") + ")"
	}

	if status.GetRevision() > 0 {
		revision = fmt.Sprint(status.GetRevision())
	}

	if status.GetPaused() {
		revision += ", paused: changes and repairs are suspended until `keelson resume`"
	}

	rows := [][]string{{"Node", node}}
	if status.GetNode() != nil {
		rows = append(rows, []string{"Cluster", describeNode(status.GetNode())})
	}

	rows = append(rows, []string{"Revision", revision}, []string{"Kubelet", describeKubelet(kubelet, now)})

	if kubelet.GetSource() != "" {
		rows = append(rows, []string{"Version", kubelet.GetVersion() + " from " + kubelet.GetSource()})
	}

	if exit := kubelet.GetLastExit(); exit != nil {
		rows = append(rows, []string{"Last exit", age(exit.GetTime(), now) + " ago: " + exit.GetReason()})
	}

	addExpiry := func(name string, expires *timestamppb.Timestamp) {
		if expires != nil {
			verb := map[bool]string{false: "expires ", true: "expired "}[expires.AsTime().Before(now)]
			rows = append(rows, []string{name, verb + expires.AsTime().Format(timeWithZone)})
		}
	}
	addExpiry("Client cert", kubelet.GetClientCertificateExpires())
	addExpiry("Serving cert", kubelet.GetServingCertificateExpires())

	return rows
}

func describeKubelet(kubelet *keelsonv1.Kubelet, now time.Time) string {
	parts := []string{kubelet.GetState()}

	if kubelet.GetPid() != 0 {
		parts = append(parts, map[bool]string{true: "healthy", false: "not healthy"}[kubelet.GetHealthy()],
			fmt.Sprint("pid ", kubelet.GetPid()), "up "+age(kubelet.GetStarted(), now))
	}

	if kubelet.GetRestarts() > 0 {
		parts = append(parts, fmt.Sprint("restarts: ", kubelet.GetRestarts()))
	}

	return strings.Join(parts, ", ")
}

func age(since *timestamppb.Timestamp, now time.Time) string {
	return duration.HumanDuration(max(now.Sub(since.AsTime()), 0)) // the clock may have been set back
}

func showVersion(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "version",
		Short: "Show the versions of the CLI and the agent, and your role",
		Long:  "Show the versions of the CLI and the agent, and the name and role that you are authenticated with. `keelson --version` works without an agent.",
		Args:  cobra.NoArgs,
	}
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, _ []string) error {
		return showAll(command.Context(), t, c, format.Name, (*client.Client).Version, func(agent *keelsonv1.VersionResponse) {
			(&term.Table{Out: t.Out}).Print(
				[]string{"Client", version.String()}, []string{"Agent", agent.GetVersion()}, []string{"Caller", agent.GetCaller()}, []string{"Role", agent.GetRole()})
		})
	}

	return command
}
