package launch

import "k8s.io/apimachinery/pkg/util/version"

// MinorVersion returns the 34 of 1.34.3, or 0 if the text is not a version.
func MinorVersion(text string) int {
	if parsed, err := version.ParseGeneric(text); err == nil {
		return int(parsed.Minor())
	}

	return 0
}
