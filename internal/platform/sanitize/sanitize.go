// Package sanitize masks text that leaves the node in a support bundle. It is stricter than the daemon's masking,
// at some cost in readability: it knows the secrets of every stored revision, with those in static pods and files,
// and it cuts what may hold secrets that it does not know.
package sanitize

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/gen/xslices"
	"go.yaml.in/yaml/v4"

	"github.com/keelson-project/keelson/internal/base/mask"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// Sanitizer is safe for concurrent use. The zero value knows no secret.
type Sanitizer struct {
	known mask.Known
	// since is the time from which the secrets of every revision are known. It is zero if that is all time.
	since time.Time
}

// ForNode returns a Sanitizer that knows the secrets in a node's revisions and config directory.
// After an error it is still usable, but not for logs.
func ForNode(stateDir, configDir string) (*Sanitizer, error) {
	s := &Sanitizer{}

	layers, _ := machineconfig.ReadDir(configDir)
	s.learnMerged(layers)

	// lastKnown is the last revision whose secrets were learnt. After a gap in the numbers, one was trimmed or is damaged.
	var lastKnown uint64

	for _, dir := range append(statedir.Backups(stateDir), stateDir) {
		if err := statedir.ReadRevisions(dir, func(r statedir.Revision) {
			if !s.learnMerged(r.AllLayers()) {
				s.since = time.Now() // unless a later revision is known

				return
			}

			if r.Number != lastKnown+1 && (r.Number != 1 || !s.since.IsZero()) {
				s.since = r.Time
			}

			lastKnown = r.Number
		}); err != nil {
			return s, fmt.Errorf("its secrets cannot be recognized without the revisions: %w", err)
		}
	}

	return s, nil
}

func (s *Sanitizer) learnMerged(layers []machineconfig.Layer) bool {
	if len(layers) == 0 {
		return false
	}

	c, _ := machineconfig.Load(layers[0], layers[1:]...)
	if c == nil {
		return false
	}

	text, err := c.YAML()

	return err == nil && s.Learn(text)
}

// Learn adds the secrets of a merged config, and reports whether it could be parsed.
func (s *Sanitizer) Learn(config []byte) bool {
	masked, err := machineconfig.Mask(config)

	var (
		plain, hidden []any
		secrets       []string
	)

	if err != nil || yaml.Load(config, &plain, yaml.WithAllDocuments()) != nil || yaml.Load(masked, &hidden, yaml.WithAllDocuments()) != nil {
		return false
	}

	for _, document := range plain {
		dropPublic(document)
	}

	// A message may quote one line of a file.
	for _, secret := range mask.HiddenIn(plain, hidden) {
		for line := range strings.Lines(secret) {
			line = strings.TrimSpace(line)
			secrets = append(secrets, line, strings.Trim(mask.LastWord(line), `"'`))
		}
	}

	s.known.Add(secrets, math.MaxInt)

	return true
}

// dropPublic removes the fields that are masked only because a static pod is masked as a whole. The log makes no sense without them.
func dropPublic(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropPublic(item)
		}
	case map[string]any:
		for key, item := range value {
			if slices.Contains([]string{"namespace", "labels", "image", "imagePullPolicy", "priorityClassName", "mountPath", "hostPath"}, key) {
				delete(value, key)
			}

			dropPublic(item)
		}
	}
}

// Text masks text in which each message is one line.
func (s *Sanitizer) Text(text string) string {
	return strings.Join(xslices.Map(strings.Split(s.mask(text), "\n"), CutDumps), "\n")
}

func (s *Sanitizer) mask(text string) string {
	return mask.Tokens(mask.Credentials(s.known.Hide(text)))
}

// KubeletLog is kubeletlog.File.Read for a support bundle.
func (s *Sanitizer) KubeletLog(ctx context.Context, log kubeletlog.File, query kubeletlog.Query, emit func(string) error) error {
	if query.Since.Before(s.since) {
		if err := emit("[left out: any lines before " + s.since.UTC().Format(time.DateTime+" MST") + ", since a revision of that time is trimmed or damaged, and its secrets are unknown]"); err != nil {
			return err
		}

		query.Since = s.since
	}

	// The tail is taken here, because the lines before it say whether it starts within a dump.
	var (
		dumps dumpCutter
		lines []string
	)

	tail := query.Tail
	query.Tail = -1

	if err := log.Read(ctx, query, func(line string) error {
		if line, keep := dumps.cut(line); keep {
			lines = append(lines, line)
		}

		if tail >= 0 && len(lines) > tail {
			lines = lines[1:]
		}

		return nil
	}); err != nil {
		return err
	}

	for _, line := range lines {
		if err := emit(s.mask(line)); err != nil {
			return err
		}
	}

	return nil
}
