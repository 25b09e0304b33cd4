package kubeletlog

import (
	"regexp"
	"strings"
)

// The kubelet logs the URL that it fetches static pods from, with its headers, and when it is
// verbose, all its flags and settings. These hold in both of its formats.
var (
	secretField = regexp.MustCompile(`(?i)((?:header|password)\\?"?[:=] ?)(?:\{[^}]*\}|map\[.*?\]\]|\\".*?\\"|"(?:[^"\\]|\\.)*"|[^\s",]+)`)
	secretInURL = regexp.MustCompile(`(://)[^\s"/]*(@)|([?&][\w-]*(?i:token|secret|key|auth|sig|signature)=)[^\s"&\\]+`)
)

// mask keeps a JSON line valid.
func mask(line string) string {
	line = secretField.ReplaceAllStringFunc(line, func(field string) string {
		name := secretField.FindStringSubmatch(field)[1]
		if isJSONKey := strings.HasSuffix(name, `":`) && !strings.HasSuffix(name, `\":`); isJSONKey {
			return name + `"***"`
		}

		return name + "***"
	})

	return secretInURL.ReplaceAllString(line, "${1}${3}***${2}")
}
