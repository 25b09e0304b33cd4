package kubeletlog

import (
	"regexp"
	"strings"

	"github.com/keelson-project/keelson/internal/base/mask"
)

// The kubelet logs the static pod URL with its headers, and at high verbosity all its flags and
// settings. These patterns match both log formats.
var (
	secretField     = regexp.MustCompile(`(?i)((?:header|password)\\?"?[:=] ?)(?:\{[^}]*\}|map\[.*?\]\]|\\".*?\\"|"(?:[^"\\]|\\.)*"|[^\s",]+)`)
	secretParameter = regexp.MustCompile(`([?&][\w-]*(?i:token|secret|key|auth|sig|signature)=)[^\s"&\\]+`)
)

// maskSecrets hides the secrets in a line. A JSON line stays valid JSON.
func maskSecrets(line string) string {
	line = secretField.ReplaceAllStringFunc(line, func(field string) string {
		name := secretField.FindStringSubmatch(field)[1]
		if isJSONKey := strings.HasSuffix(name, `":`) && !strings.HasSuffix(name, `\":`); isJSONKey {
			return name + `"` + mask.Hidden + `"`
		}

		return name + mask.Hidden
	})

	// Parameters go first: an "@" in one would otherwise be read as the end of a password.
	return mask.Credentials(secretParameter.ReplaceAllString(line, "${1}"+mask.Hidden))
}
