package sanitize_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/platform/sanitize"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

func TestTheSecretsOfAConfigAreFoundInFreeText(t *testing.T) {
	var s sanitize.Sanitizer

	require.True(t, s.LearnLayers([]machineconfig.Layer{{Name: "config.yaml", Data: []byte(`machine:
  env: {SITE: planted-variable, PIN: 918273645}
  files: [{path: /var/a, content: "first planted line\n  password = \"planted-in-file\"\n"}]
  registries: {config: {ghcr.io: {auth: {password: planted-registry}}}}
  pods:
  - metadata: {name: web-server, namespace: kube-system}
    spec: {containers: [{name: main, image: example.com/web:1, args: [--pass=planted-arg], env: [{name: A, value: "planted\"quote"}]}]}
---
{kind: Other, password: planted-document}`)}}))

	for text, want := range map[string]string{
		"planted-variable planted-registry planted-document 918273645": "*** *** *** ***",
		"line 1: first planted line; bad value planted-in-file":        "line 1: ***; bad value ***",
		`unknown flag --pass=planted-arg, or planted-arg`:              "unknown flag ***, or ***",
		`err="planted\"quote"`: `err="***"`,
		"proxy me:unknown@proxy:3128, token abcdef.0123456789abcdef": "proxy ***@proxy:3128, token abcdef.***",
		"kube-system/web-server cannot pull example.com/web:1":       "kube-system/web-server cannot pull example.com/web:1",
	} {
		assert.Equal(t, want, s.Text(text))
	}
}

func TestDumpsAreCut(t *testing.T) {
	const before, after = "I0101 00:00:00.000000 1 a.go:1] before\n", "\nI0101 00:00:01.000000 1 a.go:1] after err=<\n\tharmless\n >"

	for _, entry := range []string{
		`"Failed to provide credentials" err="error execing credential provider plugin a for image b: exit status 1: SECRET"`,
		"\"Failed\" err=<\n\terror execing credential provider plugin a for image b: exit status 1: one\n\tSECRET\n > image=\"SECRET\"",
		"Failed getting credential from external registry credential provider: error execing credential provider plugin a for image b: exit status 1: one\nSECRET",
		`"Unhandled Error" err="container &Container{Name:a,Command:[SECRET],Env:[]EnvVar{EnvVar{Name:A,Value:SECRET}}} start failed"`,
		`"Container start failed in pod" container={"name":"a","args":["SECRET"]}`,
		`{"msg":"Got pod","pod":{"spec":{"containers":[{"env":[{"value":"SECRET"}]}]}}}`,
		"\"Probe failed\" pod=\"a/b\" output=<\n\tSECRET\n >",
		"\"Response Body\" body=<\n\t00000000  6b 38  |SECRET|\n >",
	} {
		got := sanitize.CutDumps(before + entry + after)
		assert.NotContains(t, got, "SECRET")
		assert.True(t, strings.HasPrefix(got, before) && strings.HasSuffix(got, sanitize.LeftOut+after), got)
	}
}

func TestTheLogStartsWhereTheSecretsAreKnown(t *testing.T) {
	began := time.Now().Add(-time.Hour).Truncate(time.Second)

	// Revision N was made in minute N, and the kubelet then logged its secret.
	for name, c := range map[string]struct{ stored, want string }{
		"all are stored":                   {"1 2 3", "1 2 3"},
		"the first is trimmed":             {"2 3", "2 3"},
		"one is damaged":                   {"1 damaged:2 3", "3"},
		"the last is damaged":              {"1 2 damaged:3", ""},
		"a reset has moved some":           {"reset-1:1 adoption-2:2 3", "1 2 3"},
		"the backups are deleted":          {"3", "3"},
		"a rollback to a trimmed revision": {"rolled-back:2 3", "3"},
		"a rollback across a gap":          {"1 rolled-back:3", "3"},
		"too large together":               {"large:1 large:2 large:3", "2 3"},
		"too many secrets":                 {"1 many:2 3", "3"},
	} {
		t.Run(name, func(t *testing.T) {
			var log, shown []string

			dir := t.TempDir()
			write := func(name, text string) { require.NoError(t, fsutil.Private{}.Write(name, []byte(text))) }

			for n := 1; n <= 3; n++ {
				log = append(log, fmt.Sprintf("I%s 1 a.go:1] planted-secret-%d %[2]d\n", began.Add(time.Duration(n)*time.Minute).Format("0102 15:04:05.000000"), n))
			}

			write(string(kubeletlog.In(dir)), strings.Join(log, ""))

			for stored := range strings.FieldsSeq(c.stored) {
				n, kind, backup := uint64(stored[len(stored)-1]-'0'), strings.TrimSuffix(stored[:len(stored)-1], ":"), ""
				r := statedir.Revision{Number: n, Time: began.Add(time.Duration(n) * time.Minute)}
				config := fmt.Appendf(nil, "machine: {env: {A: planted-secret-%d}}\n", n)

				switch kind {
				case "rolled-back":
					r.Phase = kind
				case "damaged":
					r.Number = 0
				case "large":
					config = append(config, strings.Repeat("#"+strings.Repeat(" ", 1022)+"\n", 3500)...)
				case "many":
					config = append(config, "cluster:\n token: |\n"...)
					for i := range 20000 {
						config = fmt.Appendf(config, "  %08d\n", i)
					}
				default:
					backup = kind
				}

				r.Layers = []machineconfig.Layer{{Name: "config.yaml", Data: config}}
				record, err := json.Marshal(map[string]statedir.Revision{"record": r})
				require.NoError(t, err)

				write(filepath.Join(dir, backup, fmt.Sprintf("revisions/%06d.json", n)), string(record))
			}

			s, err := sanitize.ForNode(dir)
			require.NoError(t, err)
			require.NoError(t, s.KubeletLog(t.Context(), kubeletlog.In(dir), kubeletlog.Query{Tail: -1}, func(line string) error {
				assert.NotContains(t, line, "planted")

				if _, n, found := strings.Cut(line, "*** "); found {
					shown = append(shown, n)
				}

				return nil
			}))
			assert.Equal(t, c.want, strings.Join(shown, " "))
		})
	}
}

func TestALogThatStartsWithinADumpIsCut(t *testing.T) {
	const entry = "I0101 00:00:00.000000 1 a.go:1] password="

	var shown []string

	log := kubeletlog.In(t.TempDir())
	require.NoError(t, fsutil.Private{}.Write(string(log), []byte("\tSECRET\n >\n"+entry+"SECRET\n")))
	require.NoError(t, new(sanitize.Sanitizer).KubeletLog(t.Context(), log, kubeletlog.Query{Tail: 3, ShowSecrets: true}, func(line string) error {
		shown = append(shown, line)

		return nil
	}))
	assert.Equal(t, []string{entry + "***"}, shown)
}

func TestOrdinaryEntriesAboutPodsAreKept(t *testing.T) {
	const log = `{"ts":1,"msg":"Error syncing pod, skipping","pod":{"name":"a","namespace":"b"},"err":"no such image"}
{"ts":2,"msg":"SyncLoop (probe)","v":0,"probe":"readiness","status":"ready"}`

	assert.Equal(t, log, sanitize.CutDumps(log))
}
