// Package sanitize masks text that leaves the node in a support bundle. It is stricter than the daemon's masking,
// at some cost in readability: it knows the secrets of the stored revisions, with those in static pods and files,
// and it cuts what may hold secrets that it does not know.
package sanitize

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/base/mask"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// These bound the memory and the time for a node with large configs.
const (
	// maxLoaded is the total size of the revisions to load. Any two fit, such as a failed one and the one before it.
	maxLoaded = 10 << 20
	// maxSecrets counts each line of a secret. One takes up to 1 KiB in the search structure.
	maxSecrets = 20000
)

// Sanitizer masks text. The zero value knows no secret. Only Learn is not safe for concurrent use.
type Sanitizer struct {
	known   mask.Known
	secrets map[string]bool
	// since is the time from which the secrets of every revision that ran are known. It is zero if that is all time.
	since time.Time
}

// ForNode returns a Sanitizer that knows the secrets in a node's revisions, from the newest back as far as the bounds allow.
func ForNode(stateDir string) (*Sanitizer, error) {
	var (
		s      = &Sanitizer{since: time.Now()}
		loaded int
		// unbroken holds while every revision so far is known, and none is missing. from is the time of the oldest of those.
		unbroken, from = true, s.since
		// later is the number of the revision before this one in the loop. A reset may start the numbers again at 1.
		later uint64
		// onlyRolledBack holds while every revision so far was rolled back. The one that they went back to is never trimmed.
		onlyRolledBack = true
	)

	for r, err := range statedir.Revisions(statedir.WithBackups(stateDir)...) {
		if err != nil {
			return nil, fmt.Errorf("its secrets cannot be recognized without the revisions: %w", err)
		} else if loaded += sizeOf(r.AllLayers()); loaded > maxLoaded {
			return s, nil
		}

		known := s.LearnLayers(r.AllLayers())
		if unbroken = unbroken && known && (later <= 1 || r.Number == later-1); unbroken {
			from = r.Time
		}

		// After a rollback an earlier revision runs again, so the log cannot start at a revision that was rolled back.
		if known && !r.RolledBack() && (unbroken || onlyRolledBack) {
			s.since = from
		}

		later, onlyRolledBack = r.Number, onlyRolledBack && r.RolledBack()
	}

	if unbroken && later <= 1 {
		s.since = time.Time{}
	}

	return s, nil
}

func sizeOf(layers []machineconfig.Layer) (size int) {
	for _, layer := range layers {
		size += len(layer.Data)
	}

	return size
}

// LearnLayers is Learn for a config that is not merged yet.
func (s *Sanitizer) LearnLayers(layers []machineconfig.Layer) bool {
	if len(layers) == 0 {
		return false
	}

	c, _ := machineconfig.Load(layers[0], layers[1:]...)

	return s.Learn(c)
}

// Learn adds the secrets of a config, which may be nil. It reports whether it knows them all.
func (s *Sanitizer) Learn(c *machineconfig.Config) bool {
	if c == nil {
		return false
	} else if s.secrets == nil {
		s.secrets = map[string]bool{}
	}

	var added []string

	c.VisitSecrets(func(keys []string, secret string) {
		if slices.ContainsFunc(keys, isPublic) {
			return
		}

		// A message may quote one line of a file.
		for line := range strings.Lines(secret) {
			line = strings.TrimSpace(line)

			for _, text := range []string{line, strings.Trim(mask.LastWord(line), `"'`)} {
				if len(text) >= mask.MinLength && !s.secrets[text] && len(s.secrets) < maxSecrets {
					text = strings.Clone(text) // or it would keep the whole config in memory
					added, s.secrets[text] = append(added, text), true
				}
			}
		}
	})

	s.known.Add(added, maxSecrets)

	return len(s.secrets) < maxSecrets
}

// isPublic names the fields that are masked only because a static pod is masked as a whole. The log makes no sense without them.
func isPublic(key string) bool {
	return slices.Contains([]string{"name", "namespace", "labels", "image", "imagePullPolicy", "priorityClassName", "mountPath", "hostPath"}, key)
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
		if err := emit("[left out: any lines before " + s.since.UTC().Format(time.DateTime+" MST") + ", because a revision of that time is trimmed, damaged or too large, so its secrets are unknown]"); err != nil {
			return err
		}

		query.Since = s.since
	}

	// The first line may be within a dump, after a rotation or with a tail.
	dumps := dumpCutter{cutting: true}
	query.ShowSecrets = false

	return log.Read(ctx, query, func(line string) error {
		if line, keep := dumps.cut(line); keep {
			return emit(s.mask(line))
		}

		return nil
	})
}
