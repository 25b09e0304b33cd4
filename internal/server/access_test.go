package server

import (
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keelson-project/keelson/internal/pki"
)

func TestEveryMethodHasARule(t *testing.T) {
	for _, server := range New(Node{}, nil, zap.NewNop()).servers {
		var served []string

		for name, service := range server.GetServiceInfo() {
			for _, method := range service.Methods {
				served = append(served, "/"+name+"/"+method.Name)
			}
		}

		assert.ElementsMatch(t, served, slices.Collect(maps.Keys(rules())), "a new method needs a line in access.go")
	}
}

func TestWhatHasNoRuleOrNoCallerIsRefused(t *testing.T) {
	assert.Equal(t, codes.PermissionDenied, status.Code(rules()["/keelson.v1.NodeService/New"].admit(caller{role: pki.Admin}, "New")))
	assert.Equal(t, codes.PermissionDenied, status.Code(reads(pki.Reader).admit(callerOf(t.Context()), "Get")))
}

func TestTheManualHasTheSameRules(t *testing.T) {
	page, err := os.ReadFile("../../docs/security.md")
	require.NoError(t, err)

	for method, rule := range rules() {
		if strings.HasPrefix(method, "/keelson.") {
			assert.Regexp(t, regexp.MustCompile("(?m)^\\| "+rule.least.String()+" \\|.*`"+path.Base(method)+"`"), string(page), "docs/security.md")
		}
	}
}
