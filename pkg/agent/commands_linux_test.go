package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/cli"
	"github.com/keelson-project/keelson/pkg/agent"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

func TestGet(t *testing.T) {
	d := launch(t, shortDir(t), widgets(nil, "10=red", "9=blue", "11=\x1b[2J")...)
	comesTo(t, "ready", "get", "controller/example.Widgets", d.socket)

	for line, want := range map[string]string{
		"widgets":                              "ID   VERSION   COLOUR\n9    1         blue\n10   1         red\n11   1         \\x1b[2J\n",
		"Widget 9 -o jsonpath=.spec.colour":    "blue\n",
		"widget/10 -o jsonpath={.spec.colour}": "red\n",
		"widgets.example.com -l colour=red -o jsonpath=.metadata.id": "10\n",
		"widgets -l !colour": "",
	} {
		assert.Equal(t, want, succeeds(t, append(strings.Fields("get "+line), d.socket)...), line)
	}

	for _, format := range []string{"yaml", "json"} {
		assert.NotContains(t, succeeds(t, "get", "widgets", "-o", format, d.socket), "\x1b")
	}

	for line, says := range map[string]string{
		"widgte":           `there is no type "widgte"; did you mean "widget"?`,
		"kubletspec":       `did you mean "kubeletspec"?`,
		"zzz":              "the types are ",
		"widgets 12":       `there is no Widget "12"`,
		"widgets -l a=b=c": "--selector",
	} {
		code, stdout, stderr := keelson(t, append(strings.Fields("get "+line), d.socket)...)
		assert.NotZero(t, code, line)
		assert.Empty(t, stdout, line)
		assert.Contains(t, stderr, says)
	}

	assert.Equal(t, "widget\n:4\n", succeeds(t, "__complete", "get", d.socket, "wid"))
	assert.Equal(t, "10\n11\n:4\n", succeeds(t, "__complete", "get", d.socket, "widgets", "1"))
	assert.Equal(t, "kubeletspec\nkubeletspecs\n:4\n", succeeds(t, "__complete", "get", "--socket=/absent", "kubeletsp"))
}

func TestAWatchSurvivesARestart(t *testing.T) {
	t.Parallel()

	dir := shortDir(t)
	d := launch(t, dir, widgets(nil, "same=red", "changes=red", "goes=red")...)
	comesTo(t, "goes", "get", "widgets", d.socket)

	var stdout, stderr output

	ctx, interrupt := context.WithCancel(t.Context())
	code := make(chan int, 1)

	go func() {
		code <- cli.Run(ctx, []string{"get", "widgets", "-w", "-o", "jsonpath={.event} {.metadata.id} {.spec.colour}", d.socket}, nil, &stdout, &stderr)
	}()

	shows := func(want string) {
		require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, want, stdout.String(), stderr.String()) }, time.Minute, 10*time.Millisecond)
	}

	const before = "created changes red\ncreated goes red\ncreated same red\n"

	shows(before)
	d.stop()
	launch(t, dir, widgets(nil, "same=red", "changes=blue", "comes=red")...)
	shows(before + "updated changes blue\ncreated comes red\ndestroyed goes red\n")
	assert.Equal(t, 1, strings.Count(stderr.String(), "broke"))

	interrupt()
	assert.Zero(t, <-code)
}

func TestSeveralNodes(t *testing.T) {
	pki := newPKI(t)
	a := launch(t, shortDir(t), append(widgets(nil, "w=red"), agent.WithListen("127.0.0.1:0", pki))...)
	b := launch(t, shortDir(t), append(widgets(nil, "w=blue"), agent.WithListen("127.0.0.1:0", pki))...)
	both := clientConfig(t, pki, "operator", "--node", a.address, "--node", b.address)

	comesTo(t, `^NODE +ID +VERSION +COLOUR\n`+a.address+` +w +1 +red\n`+b.address+` +w +1 +blue\n$`, "get", "widgets", both)
	comesTo(t, `(?s)^== `+a.address+`\nNot ready: waiting for .*\n\n== `+b.address+`\nNot ready`, "status", both)

	var versions map[string]struct{ Caller, Role string }

	require.NoError(t, json.Unmarshal([]byte(succeeds(t, "version", "-o", "json", both)), &versions))
	assert.Equal(t, "alice operator", versions[a.address].Caller+" "+versions[b.address].Role)

	code, _, stderr := keelson(t, "pause", both)
	assert.Equal(t, 2, code, stderr)
	assert.Zero(t, a.log.FilterMessage("called").Len())

	succeeds(t, "pause", both, "--node", a.address)
	require.Equal(t, 1, a.log.FilterMessage("called").Len())
	assert.Subset(t, a.log.FilterMessage("called").All()[0].ContextMap(), map[string]any{"method": "Pause", "caller": "alice", "role": "operator"})

	t.Log("An unreachable node does not hide the other")
	a.stop()

	code, stdout, stderr := keelson(t, "get", "widgets", "-o", "jsonpath={.node} {.spec.colour}", both)
	assert.Equal(t, 1, code)
	assert.Equal(t, b.address+" blue\n", stdout)
	assert.Contains(t, stderr, a.address+": nothing listens")
}

func TestGraphMarksWhatIsNotReady(t *testing.T) {
	d := launch(t, shortDir(t), widgets(reconcile.Invalid(errors.New("no \"paint\"\x1b\nleft")))...)

	comesTo(t, `example.Widgets  \[invalid: no "paint"\\x1b\]\n  ─▶ Widgets\n`, "graph", d.socket)
	comesTo(t, `(?s)config.ChangeLoop  \[waiting for .*\nk8s.KubeletSpecController  \[waiting.*\nruntime.KubeletController`, "graph", d.socket)
	comesTo(t, `(?s)^digraph keelson \{\n.*\[label="example.Widgets: invalid", style=filled.*\n\}\n$`, "graph", "-o", "dot", d.socket)
	comesTo(t, `\(\["example.Widgets: invalid"\]\)\n  style c\d+ fill:`, "graph", "-o", "mermaid", d.socket)
}

var update = flag.Bool("update", false, "regenerate the diagram in docs/graph.md") //nolint:gochecknoglobals // flags have to be declared before the tests start

func TestTheManualsGraph(t *testing.T) {
	const file = "../../docs/graph.md"

	page, err := os.ReadFile(file)
	require.NoError(t, err)

	picture := succeeds(t, "graph", "--no-state", "-o", "mermaid", launch(t, shortDir(t)).socket)
	current := regexp.MustCompile("(?s)```mermaid\n.*?```").ReplaceAllLiteral(page, []byte("```mermaid\n"+picture+"```"))
	require.Contains(t, string(current), "runtime.KubeletController")

	if *update {
		require.NoError(t, os.WriteFile(file, current, 0o644))
	} else {
		assert.Equal(t, string(current), string(page), "run: go test ./pkg/agent -run TestTheManualsGraph -update")
	}
}
