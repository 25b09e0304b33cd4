//go:build linux && e2e

package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
)

const monitoringDir = "../../../examples/monitoring/"

// monitoringFile has the parts of the rules, their tests and the dashboard that the tests read.
type monitoringFile struct {
	Groups []struct {
		Rules []struct{ Alert, Expr string }
	}
	Tests []struct {
		Cases []struct {
			Alertname string
			Firing    []struct{} `json:"exp_alerts"`
		} `json:"alert_rule_test"`
	}
	Panels []struct {
		Targets []query
	}
	Templating struct {
		List []struct{ Type, Query string }
	}
}

type query struct{ Expr, LegendFormat string }

func readMonitoring(t *testing.T, names ...string) (all monitoringFile) {
	for _, name := range names {
		data, err := os.ReadFile(monitoringDir + name)
		require.NoError(t, err)
		require.NoError(t, yaml.Unmarshal(data, &all))
	}

	return all
}

func TestTheAlertRules(t *testing.T) {
	t.Parallel()

	promtool, err := provision.Promtool(t.Context(), os.Stderr)
	require.NoError(t, err)

	for command, file := range map[string]string{"check": "alerts.yaml", "test": "alerts_test.yaml"} {
		out, err := exec.CommandContext(t.Context(), promtool, command, "rules", monitoringDir+file).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}

	files, tested := readMonitoring(t, "alerts.yaml", "alerts_test.yaml"), map[string]bool{}

	for _, test := range files.Tests {
		for _, c := range test.Cases {
			tested[fmt.Sprint(c.Alertname, " fires: ", len(c.Firing) > 0)] = true
		}
	}

	for _, rule := range files.Groups[0].Rules {
		assert.Contains(t, tested, rule.Alert+" fires: true")
		assert.Contains(t, tested, rule.Alert+" fires: false")
	}
}

// monitoringQueries returns the queries of the rules and the dashboard. It adds each of their metrics alone, because `or` can hide a wrong one.
func monitoringQueries(t *testing.T) (queries []query) {
	files := readMonitoring(t, "alerts.yaml", "dashboard.json")

	for _, rule := range files.Groups[0].Rules {
		queries = append(queries, query{Expr: rule.Expr})
	}

	for _, panel := range files.Panels {
		require.NotEmpty(t, panel.Targets)
		queries = append(queries, panel.Targets...)
	}

	for _, variable := range files.Templating.List {
		if variable.Type == "query" {
			parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query)
			queries = append(queries, query{parts[1], "{{" + parts[2] + "}}"})
		}
	}

	for _, q := range queries {
		for _, selector := range regexp.MustCompile(`keelson_\w+(\{.*?\})?`).FindAllString(q.Expr, -1) {
			queries = append(queries, query{Expr: selector})
		}
	}

	return queries
}

// answers waits until Prometheus has data for a query, with the labels that it groups by or shows. The range
// ends in the future, where the last samples still count, so a rule that needs five minutes of them has data too.
func (n *node) answers(q query) {
	n.t.Helper()

	expr := strings.NewReplacer("$instance", ".*", "$__rate_interval", "1m").Replace(q.Expr)
	labels := regexp.MustCompile(`(?:by \(|\{\{)([\w, ]+)`).FindAllStringSubmatch(expr+q.LegendFormat, -1)

	n.until(func() error {
		var response struct {
			Status string
			Data   struct {
				Result []struct{ Metric map[string]string }
			}
		}

		body := n.get(fmt.Sprintf("http://127.0.0.1:9090/api/v1/query_range?step=1&start=%d&end=%d&query=%s",
			time.Now().Add(-15*time.Minute).Unix(), time.Now().Add(5*time.Minute).Unix(), url.QueryEscape(expr)))
		n.must(json.Unmarshal([]byte(body), &response))
		require.Equal(n.t, "success", response.Status, "%s: %s", expr, body)

		if len(response.Data.Result) == 0 {
			return fmt.Errorf("no data for %s", expr)
		}

		for _, match := range labels {
			for label := range strings.SplitSeq(match[1], ", ") {
				assert.Contains(n.t, response.Data.Result[0].Metric, label, expr)
			}
		}

		return nil
	})
}

// condition returns the Node's KeelsonHealthy, or nothing.
func (n *node) condition() corev1.NodeCondition {
	n.t.Helper()

	for _, c := range n.object().Status.Conditions {
		if c.Type == "KeelsonHealthy" {
			return c
		}
	}

	return corev1.NodeCondition{}
}

// reports waits until the Node's condition has a reason.
func (n *node) reports(reason string) (c corev1.NodeCondition) {
	n.t.Helper()
	n.until(func() error {
		if c = n.condition(); c.Reason != reason {
			return fmt.Errorf("the condition is %+v, not %s", c, reason)
		}

		return nil
	})

	return c
}

func (n *node) conditionWrites() int {
	return len(slices.DeleteFunc(n.requests(), func(request string) bool { return request != "patch /api/v1/nodes/"+n.Name+"/status" }))
}

// raiseAlerts causes what each alert is for, on a healthy listeningNode, and runs every query against a Prometheus that has watched.
func raiseAlerts(t *testing.T, n *node) {
	n.must(n.WriteFile("/tmp/prometheus.yaml", []byte("scrape_configs: [{job_name: keelson, scrape_interval: 1s, static_configs: [{targets: ['127.0.0.1:9100']}]}]"), 0o644))
	n.sh("systemd-run --unit=prometheus --property=DefaultDependencies=no prometheus --config.file=/tmp/prometheus.yaml --storage.tsdb.path=/tmp/tsdb --web.listen-address=127.0.0.1:9090")
	n.sh("keelson pki init --dir /tmp/ca --host %s --out /etc/keelson/pki --ttl 240h", n.Address)

	t.Log("A good change and a restart of the agent leave the condition as it is")

	healthy, writes := n.reports("Healthy"), n.conditionWrites()
	assert.Equal(t, corev1.ConditionTrue, healthy.Status)
	n.change("good", "machine: {kubelet: {extraConfig: {maxPods: 50}}}")
	n.sh("systemctl stop %s", rig.Unit)
	n.prints("journalctl -u prometheus", "ready to receive web requests")
	n.answers(query{Expr: "up == 0"})
	n.start()
	n.healthy()
	assert.Equal(t, healthy, n.condition())
	assert.Equal(t, writes, n.conditionWrites())
	assert.Contains(t, n.scrape("/metrics"), "\nkeelson_kubelet_failures_total 0\n")

	t.Log("The status, the condition, the metric and the timeline agree on a crash loop")
	n.rollsBack("machine: {kubelet: {"+diesAtStart+"}}", "rolled back")
	n.sh("mv /var/lib/kubelet/pods /tmp; touch /var/lib/kubelet/pods; kill -9 %d", n.healthy())

	failing := n.reports("KubeletFailed")
	assert.Equal(t, corev1.ConditionFalse, failing.Status)
	assert.Contains(t, failing.Message, "/var/lib/kubelet/pods")
	assert.True(t, healthy.LastTransitionTime.Before(&failing.LastTransitionTime))
	assert.Regexp(t, `\nkeelson_node_healthy 0\n(#.*\n)*keelson_node_problem\{reason="KubeletFailed"\} 1\n`, n.scrape("/metrics"))
	n.prints("keelson status -o json", `"reason": "KubeletFailed"`)
	n.prints("grep NodeUnhealthy /var/lib/keelson/events.jsonl", "KubeletFailed: the kubelet")

	for _, q := range monitoringQueries(t) {
		n.answers(q)
	}

	n.sh("systemctl stop prometheus; rm /var/lib/kubelet/pods; mv /tmp/pods /var/lib/kubelet; keelson service restart || true")
	n.reports("Healthy")
	assert.Contains(t, n.scrape("/metrics"), "\nkeelson_node_healthy 1\n")
}
