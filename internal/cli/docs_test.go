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

// pages lists the manual's files, and changes the test's directory to the repository's root.
func pages(t *testing.T) []string {
	t.Chdir("../..")

	found, err := filepath.Glob("docs/*.md")
	require.NoError(t, err)

	return append(found, "README.md")
}

// blocks returns the manual's fenced blocks of one language.
func blocks(t *testing.T, language string) []string {
	var found []string

	for _, page := range pages(t) {
		text, err := os.ReadFile(page)
		require.NoError(t, err)

		for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			found = append(found, match[1])
		}
	}

	require.NotEmpty(t, found)

	return found
}

func TestTheManualsCommandsPrintWhatItShows(t *testing.T) {
	for _, block := range blocks(t, "console") {
		for _, step := range strings.Split("\n"+block, "\n$ ")[1:] {
			line, want, _ := strings.Cut(step, "\n")

			words := regexp.MustCompile(`'[^']*'|\S+`).FindAllString(line, -1)
			if filepath.Base(words[0]) != "keelson" {
				continue
			}

			for i := range words {
				words[i] = strings.Trim(words[i], "'")
			}

			r := run(t, words[1:]...)
			withoutNotes := regexp.MustCompile(`(?m)^note.*\n`).ReplaceAllString(r.stderr, "")
			assert.Equal(t, strings.TrimSpace(want), strings.TrimSpace(withoutNotes+r.stdout), line)
		}
	}
}

func TestTheManualsConfigsAreValid(t *testing.T) {
	for _, block := range blocks(t, "yaml") {
		succeed(t, "validate", "--strict", "-p", block)
	}
}
