package server

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keelson-project/keelson/internal/platform/pki"
)

func TestEveryMethodHasARule(t *testing.T) {
	s := New(Node{}, nil, zap.NewNop())

	for _, b := range []*backend{s.admins, s.others} {
		var served []string

		for name, service := range b.server.GetServiceInfo() {
			for _, method := range service.Methods {
				served = append(served, "/"+name+"/"+method.Name)
			}
		}

		assert.ElementsMatch(t, served, slices.Collect(maps.Keys(rules())), "a new method needs a line in access.go")
	}
}

func TestUnknownMethodsAndCallersAreDenied(t *testing.T) {
	assert.Equal(t, codes.PermissionDenied, status.Code(rules()["/keelson.v1.NodeService/New"].authorize(caller{role: pki.Admin}, "New")))
	assert.Equal(t, codes.PermissionDenied, status.Code(reads(pki.Reader).authorize(callerOf(t.Context()), "Get")))
}
