//go:build linux

package container

import (
	"testing"
	"time"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/base/clock"
)

func TestIsLeftover(t *testing.T) {
	assert.False(t, isLeftover(newValidationID(), clock.MaxSlowdown*time.Minute, true), "a validation on the slowest host")
	assert.False(t, isLeftover(newValidationID(), clock.MaxSlowdown*time.Minute, false), "one whose task is still being created")
	assert.True(t, isLeftover(newValidationID(), 2*time.Hour, true))
	assert.False(t, isLeftover(kubeletID, 2*time.Hour, true))
	assert.True(t, isLeftover(kubeletID, 2*time.Minute, false))
}

func TestUnwanted(t *testing.T) {
	pin := func(content string) string { return pinName(digest.FromString(content)) }
	image := func(name, content, disposable string) images.Image {
		return images.Image{Name: name, Target: ocispec.Descriptor{Digest: digest.FromString(content)}, Labels: map[string]string{disposableLabel: disposable}}
	}

	all := []images.Image{image("never-pinned", "never-pinned", ""), image(pin("tried"), "tried", ""), image("tried", "tried", "")}
	for _, content := range []string{"old", "kept", "run-by-its-tag"} {
		all = append(all, image(pin(content), content, "used"), image(content, content, ""))
	}

	assert.Equal(t, []string{pin("tried"), "old", pin("old")}, unwanted(all, []string{pin("kept"), "run-by-its-tag"}))
}
