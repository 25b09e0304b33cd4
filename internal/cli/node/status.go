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
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

func showStatus(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the node's state, and the cause if it is unwell",
		Long:  "Show the node's state on one screen. The exit code is 1 if it is unwell, or if its files differ from what runs.",
		Args:  cobra.NoArgs,
	}
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, _ []string) error {
		return report(command.Context(), t, c, format.Name, (*client.Client).Status, func(status *keelsonv1.StatusResponse) { printStatus(t, status, time.Now()) })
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
			t.Printf("There are %d more warnings; -o yaml has them all.", len(status.GetWarnings())-i)

			break
		}

		t.Out.Line(term.Yellow, "Warning: "+indent(warning))
	}
}

// maxWarnings keeps the cause on the screen.
const maxWarnings = 10

// indent keeps a message's later lines from passing for lines of ours.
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

// describeNode names the conditions that hold.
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

	switch seen := strings.Join(parts, ", "); {
	case node.GetStale() && node.GetRegistered():
		return "out of sight; last seen " + seen
	case node.GetStale():
		return "not seen yet"
	case !node.GetRegistered():
		return "has no such Node"
	default:
		return seen + "; API server " + node.GetServerVersion()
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
		revision += ", paused: changes are refused and nothing is repaired until `keelson resume`"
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

	for _, certificate := range []struct {
		name    string
		expires *timestamppb.Timestamp
	}{{"Client cert", kubelet.GetClientCertificateExpires()}, {"Serving cert", kubelet.GetServingCertificateExpires()}} {
		if certificate.expires != nil {
			verb := map[bool]string{false: "expires ", true: "expired "}[certificate.expires.AsTime().Before(now)]
			rows = append(rows, []string{certificate.name, verb + certificate.expires.AsTime().Format("2006-01-02 15:04 MST")})
		}
	}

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
	return duration.HumanDuration(now.Sub(since.AsTime()))
}
