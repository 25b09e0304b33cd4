package machineconfig_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/pkg/machineconfig"
)

func withChecks(checks string) string {
	return "{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, checks: {" + checks + "}}"
}

func TestAPatchChangesChecksByName(t *testing.T) {
	config := mustLoad(t,
		withChecks(`web: {url: "http://127.0.0.1/", required: false}, gpu: {command: [old, -x], timeout: 1m}, gone: {command: [a]}`),
		withChecks(`gpu: {command: [sh, -c, "test ${HOME}", 1]}, gone: {$patch: delete}`))

	assert.Equal(t, []machineconfig.Check{
		{Name: "gpu", Command: []string{"sh", "-c", "test ${HOME}", "1"}, Timeout: time.Minute, Required: true},
		{Name: "web", URL: "http://127.0.0.1/", Timeout: 10 * time.Second},
	}, config.Checks)
}

func TestInvalidChecks(t *testing.T) {
	for checks, want := range map[string]string{
		"a: {timeout: 1s}":                   "no command and no url",
		"a: {command: []}":                   "no command and no url",
		"a: {command: [x], url: 'http://h'}": "both a command and a url",
		"a: {command: systemctl status}":     "list",
		"a: {url: 'h:80'}":                   "https:// or http://",
		"a: {command: [x], timeout: 0s}":     "positive duration",
		"a/b: {command: [x]}":                "not a valid name",
		"a: {comand: [x]}":                   `did you mean "command"`,
		"a: /bin/true":                       "HostConfig.checks.a",
	} {
		_, problems := load(withChecks(checks))
		assert.ErrorContains(t, problems.Err(), want, checks)
	}
}
