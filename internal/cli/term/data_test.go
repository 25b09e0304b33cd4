package term_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
)

func TestEveryCommandEncodesAPlanTheSameWay(t *testing.T) {
	const want = `{"changes":[{"key":"maxPods","to":9007199254740993}],"costs":[],"files":["a.yaml"]}`

	plan := &keelsonv1.Plan{Changes: []*keelsonv1.Change{{Key: "maxPods", To: "9007199254740993"}}, Files: []string{"a.yaml"}}

	alone, err := term.Encode(plan)
	require.NoError(t, err)
	assert.Contains(t, string(alone), want)

	within, err := term.Encode(&keelsonv1.ApplyResponse{Plan: plan, Revision: 3})
	require.NoError(t, err)
	assert.Contains(t, string(within), `"plan":`+want+`,"revision":3`)
}

func TestAProblemIsEncodedWithItsReason(t *testing.T) {
	text, err := term.Encode(&keelsonv1.StatusResponse{Problems: []*keelsonv1.Problem{{Reason: "PortInUse"}}})
	require.NoError(t, err)
	assert.Regexp(t, `"reason": ?"PortInUse"`, string(text))
}
