package agent_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/pkg/agent"
)

func TestRevokingACertificate(t *testing.T) {
	t.Parallel()

	node := t.TempDir()
	ca := newPKI(t, "--out", node)
	d := launch(t, shortDir(t), agent.WithListen("127.0.0.1:0", node))
	address, lost, filed, kept := "--node="+d.address, clientConfig(t, ca, "reader"), clientConfig(t, ca, "admin"), clientConfig(t, ca, "reader")
	path := func(flag string) string { return strings.TrimPrefix(flag, "--client-config=") }

	succeeds(t, "version", lost, address)

	logged := fmt.Sprint(d.log.FilterMessage("first call with a certificate").All()[0].ContextMap()["serial"])
	assert.Contains(t, succeeds(t, "pki", "revoke", "--dir", ca, logged, path(filed)), "Revoked "+logged)
	copyFile(t, ca+"/ca.crl", node+"/ca.crl")

	for says, args := range map[string][]string{
		"your certificate (serial " + logged + ") was revoked on": {"version", lost, address},
		"ask for a new client config":                             {"get", "spec", "--watch", filed, address},
		"neither a file nor a whole serial number":                {"pki", "revoke", "--dir", ca, "alice"},
		"another CA issued":                                       {"pki", "revoke", "--dir", newPKI(t), path(kept)},
		"give a file from `keelson pki client`":                   {"pki", "revoke", "--dir", ca, ca + "/ca.crt"},
		"give --dir":                                              {"pki", "revoke", logged},
	} {
		code, stdout, stderr := keelson(t, args...)
		assert.NotZero(t, code, args)
		assert.Empty(t, stdout, args)
		assert.Contains(t, stderr, says)
	}

	succeeds(t, "version", kept, address)
}
