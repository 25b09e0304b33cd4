package eventlog

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheManualListsEveryReason(t *testing.T) {
	source, err := os.ReadFile("reasons.go")
	require.NoError(t, err)
	page, err := os.ReadFile("../../../docs/events.md")
	require.NoError(t, err)

	reasons := regexp.MustCompile(`Reason = "(\w+)"`).FindAllSubmatch(source, -1)
	require.NotEmpty(t, reasons)

	for _, reason := range reasons {
		require.Contains(t, string(page), "`"+string(reason[1])+"`")
	}
}
