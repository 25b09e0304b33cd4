package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func anchorsOf(page string) (anchors []string) {
	text, _ := os.ReadFile(page)

	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(strings.ToLower(string(text)), -1) {
		anchors = append(anchors, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(heading[1], ""), " ", "-"))
	}

	return anchors
}

func TestTheManualHasNoBrokenLinks(t *testing.T) {
	for _, page := range pages(t) {
		text, err := os.ReadFile(page)
		require.NoError(t, err)

		for _, link := range regexp.MustCompile(`\]\(([^): ]*)\)`).FindAllStringSubmatch(string(text), -1) {
			file, anchor, _ := strings.Cut(link[1], "#")

			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}

			_, err := os.Stat(target)
			if assert.NoError(t, err, page); anchor != "" {
				assert.Contains(t, anchorsOf(target), anchor, "%s links to %s", page, link[1])
			}
		}
	}
}

func TestEachAlertLinksToItsRunbook(t *testing.T) {
	rules, err := os.ReadFile("../../examples/monitoring/alerts.yaml")
	require.NoError(t, err)

	alerts := strings.Split(string(rules), "- alert: ")[1:]
	require.NotEmpty(t, alerts)

	for _, alert := range alerts {
		link := regexp.MustCompile(`runbook_url: \S+/(docs/\S+)#(\S+)`).FindStringSubmatch(alert)
		require.NotNil(t, link, alert)
		assert.Contains(t, anchorsOf("../../"+link[1]), link[2])
	}
}
