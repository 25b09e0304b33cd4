package mask_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/base/mask"
)

func TestCredentials(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("ab", 32)

	for text, want := range map[string]string{
		`get "https://me:pw@host/a": refused`: `get "https://***@host/a": refused`,
		"https://token@host":                  "https://***@host",
		"https://me:p/w@x@host":               "https://***@host",
		"https://me:it's@host":                "https://***@host",
		"me:pw@host/pods":                     "***@host/pods",
		"--manifest-url=me:pw@host":           "--manifest-url=***@host",
		"me:pw@reg/kubelet:v1" + digest:       "***@reg/kubelet:v1" + digest,
		"https://me:pw@sha256:80":             "https://***@sha256:80",
	} {
		assert.Equal(t, want, mask.Credentials(text))
	}

	for _, text := range []string{"https://host:6443/a", "ops@example.com", "reg:5000/kubelet:v1" + digest, "https://reg/v2" + digest, "getty@tty1.service: failed"} {
		assert.Equal(t, text, mask.Credentials(text))
	}
}

func TestTokens(t *testing.T) {
	assert.Equal(t, "abcdef.*** for node-1.example", mask.Tokens("abcdef.0123456789abcdef for node-1.example"))
}
