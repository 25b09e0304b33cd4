package machineconfig

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/siderolabs/gen/xslices"
	"go.yaml.in/yaml/v4"

	"github.com/keelson-project/keelson/resources/k8s"
)

// plainData returns the value as maps, slices and scalars, without invalid entries.
func (n *node) plainData() any {
	switch n.kind {
	case kindMap:
		entries := map[string]any{}

		for _, child := range n.all() {
			if !child.invalid {
				entries[child.key] = child.plainData()
			}
		}

		return entries
	case kindList:
		items := []any{}
		for _, child := range n.all() {
			items = append(items, child.plainData())
		}

		return items
	case kindBool:
		value, _ := n.boolean()

		return value
	case kindNumber:
		return jsonNumber(n.text)
	default:
		return n.text
	}
}

// jsonNumber keeps a number as written if that is valid JSON. A number that JSON cannot represent stays a string.
func jsonNumber(text string) any {
	if _, err := json.Marshal(json.Number(text)); err == nil && text != "" {
		return json.Number(text)
	}

	digits := strings.ReplaceAll(text, "_", "")

	if integer, err := strconv.ParseInt(digits, 0, 64); err == nil {
		return integer
	}

	if decimal, err := strconv.ParseFloat(digits, 64); err == nil && !math.IsInf(decimal, 0) && !math.IsNaN(decimal) {
		return decimal
	}

	return text
}

func toDocument(data any) k8s.Document {
	document, _ := k8s.NewDocument(data) // plainData is always valid JSON

	return document
}

func emit(documents []*node) ([]byte, error) {
	if len(documents) == 0 {
		return nil, nil
	}

	return yaml.Dump(xslices.Map(documents, toYAML),
		yaml.WithAllDocuments(), yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
}

func toYAML(n *node) *yaml.Node {
	switch n.kind {
	case kindMap, kindList:
		y := &yaml.Node{Kind: yaml.SequenceNode}
		if n.kind == kindMap {
			y.Kind = yaml.MappingNode
		}

		for _, child := range n.all() {
			if n.kind == kindMap {
				y.Content = append(y.Content, yamlText(child.key, false))
			}

			y.Content = append(y.Content, toYAML(child))
		}

		return y
	case kindText:
		return yamlText(n.text, n.plain)
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: n.text}
	}
}

// yamlText lets the encoder choose the style, but forces quotes where the meaning would change: for a quoted "yes", for
// "<<", and for text whose leading space a block scalar would lose.
func yamlText(text string, plain bool) *yaml.Node {
	y := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	_, readsAsBool := (&node{kind: kindText, plain: true, text: text}).boolean()

	if readsAsBool && !plain || text == "<<" || strings.ContainsFunc(text, isLineSeparator) || strings.TrimSpace(text) == "" || !strings.HasPrefix(text, strings.TrimSpace(text)) {
		y.Style = yaml.DoubleQuotedStyle
	}

	return y
}
