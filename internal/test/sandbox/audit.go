package sandbox

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const (
	auditLog        = "audit.log"
	auditPolicyFile = "audit.yaml"
	auditPolicy     = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules: [{level: Metadata, userGroups: ["system:nodes"]}]
`
)

// Requests lists the API requests that a program has made with a node's
// credential, as "verb path". program is the prefix of its user agent.
func (c *Cluster) Requests(node, program string) ([]string, error) {
	log, err := os.ReadFile(filepath.Join(c.dir, auditLog))
	if err != nil {
		return nil, err
	}
	return parseRequests(log, node, program)
}

// RequestsDuring is Requests for the time that during runs, and reads only that part of the
// audit log. If the API server rotates the log meanwhile, the later requests are missed.
func (c *Cluster) RequestsDuring(node, program string, during func()) ([]string, error) {
	file, err := os.Open(filepath.Join(c.dir, auditLog))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if _, err := file.Seek(0, io.SeekEnd); err != nil {
		return nil, err
	}
	during()
	log, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	// The first line may be the end of an earlier request.
	_, log, _ = bytes.Cut(log, []byte("\n"))
	return parseRequests(log, node, program)
}

func parseRequests(log []byte, node, program string) ([]string, error) {
	var requests []string
	// The last line may be only half written.
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var entry struct {
			Verb, RequestURI, UserAgent string
			User                        struct{ Username string }
		}
		if err := json.Unmarshal(line, &entry); err != nil {
			return nil, fmt.Errorf("read the audit log: %w", err)
		}
		if entry.User.Username == "system:node:"+node && strings.HasPrefix(entry.UserAgent, program+"/") {
			path, _, _ := strings.Cut(entry.RequestURI, "?")
			requests = append(requests, entry.Verb+" "+path)
		}
	}
	return requests, nil
}
