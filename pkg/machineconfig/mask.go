package machineconfig

import (
	"regexp"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/base/mask"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Mask converts YAML or JSON to YAML with its secrets hidden. It accepts a config, or a value derived from one, such as
// a KubeletSpec. If the text is only a part of such a value, keys is its key path.
func Mask(text []byte, keys ...string) ([]byte, error) {
	documents, err := parseMasked(toText(text), keys)
	if err != nil {
		return nil, err
	}

	return emit(documents)
}

// MaskValue is like Mask, but returns JSON. It hides the whole value if the key path is secret or the value cannot be
// parsed.
func MaskValue(value k8s.Document, keys ...string) k8s.Document {
	switch documents, err := parseMasked(string(value), keys); {
	case err == nil && len(documents) == 0:
		return value
	case err != nil || isSecret(keys):
		return toDocument(mask.Hidden)
	default:
		return documents[0].json()
	}
}

// VisitSecrets calls visit with each text that Mask hides in the merged config, and with its key path. The path has no
// list indexes. Of a value such as "Bearer TOKEN", the last word is visited too.
func (c *Config) VisitSecrets(visit func(keys []string, secret string)) {
	for _, document := range c.tree.get().documents.all() {
		walkTree(document, nil, func(n *node, at path) {
			if hidden := maskedText(n, at); hidden != n.text {
				for _, secret := range mask.HiddenIn(n.text, hidden) {
					visit(at, secret)
				}
			}
		})
	}
}

func parseMasked(text string, at path) ([]*node, error) {
	p := parser{reporter: &reporter{}}
	documents, _ := p.parseText("text", text)

	for _, document := range documents {
		walkTree(document, at, func(n *node, at path) {
			if hidden := maskedText(n, at); hidden != n.text {
				n.kind, n.text = kindText, hidden
			}
		})
	}

	return documents, p.problems.Err()
}

// walkTree visits a node and all below it. The paths have no list indexes.
func walkTree(n *node, at path, visit func(*node, path)) {
	visit(n, at)

	for _, child := range n.all() {
		if n.kind == kindMap {
			walkTree(child, at.with(child.key), visit)
		} else {
			walkTree(child, at, visit)
		}
	}
}

// maskedText returns a node's text with any secret hidden.
func maskedText(n *node, at path) string {
	switch {
	case n.text == "" || !n.isScalar() || n.kind == kindBool:
		return n.text
	case isSecret(at) || strings.Contains(n.text, "PRIVATE KEY"):
		return mask.Hidden
	default:
		return maskText(n.text)
	}
}

// isSecret decides by key names instead of a list of settings, so that it also covers the Talos settings that Keelson
// does not read.
func isSecret(at path) bool {
	for i, key := range at {
		switch key {
		case "nodeLabels", "labels", "nodeAnnotations", "annotations", "nodeTaints", "taints", "registerWithTaints", "featureGates":
			return false // the user chooses the keys below these
		case "pod", "manifest", "content", "contents", "env", "environment", "variables", "auth":
			return true
		}

		if i > 0 && isPublicName(at[i-1], key) {
			continue
		}

		if isSecretName(key) || key == "pods" && i > 0 && at[i-1] == "machine" || isCommandLine(key, at[:i]) {
			return true
		}
	}

	return false
}

// isCommandLine recognizes the arguments of a credential provider or a node check, which may have a password in any form.
func isCommandLine(key string, parents path) bool {
	return key == "args" && slices.Contains(parents, "providers") || key == "command" && slices.Contains(parents, "checks")
}

// isPublicName recognizes the name of a registry or a kernel parameter, whose ending says nothing about its value. Two
// sysctls do hold secrets.
func isPublicName(parent, key string) bool {
	return slices.Contains([]string{"mirrors", "sysctls", "sysfs", "params"}, parent) && strings.ContainsAny(key, "./") &&
		!strings.HasSuffix(key, "stable_secret") && !strings.HasSuffix(key, "tcp_fastopen_key")
}

func isSecretName(name string) bool {
	name, _, _ = strings.Cut(strings.ToLower(name), "=")

	return slices.ContainsFunc([]string{"token", "secret", "key", "password", "passphrase", "header", "headers"},
		func(ending string) bool { return strings.HasSuffix(name, ending) })
}

// unsafeToQuote reports whether an invalid value may be a secret, a pasted key or a URL with a password.
func unsafeToQuote(at path, text string) bool {
	const pemInBase64 = "LS0tLS1CRUdJTi"

	return isSecret(at) || len(text) > 200 || strings.Contains(text, "@") || strings.Contains(text, "PRIVATE KEY") || strings.HasPrefix(text, pemInBase64)
}

// secretParameter matches a URL's query, or a header or password flag. It captures the name, and
// an "@" in the value, so that mask.URLCredentials still recognizes a password that contains the match.
var secretParameter = regexp.MustCompile(`(\?[\w.-]+=)(?:[^\s"']*(@)[^\s"']*|[^\s"']+)|((?i:header|password)=)(?:.*(@).*|.+)`)

// maskText hides the secrets that can be recognized without knowing their key.
func maskText(text string) string {
	// Every scalar passes through here, and most have none of these characters.
	if strings.Contains(text, "=") {
		text = secretParameter.ReplaceAllString(text, "${1}${3}"+mask.Hidden+"${2}${4}")
	}

	text = mask.URLCredentials(text)

	if strings.Contains(text, ".") {
		text = mask.Tokens(text)
	}

	return text
}
