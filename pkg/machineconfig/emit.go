package machineconfig

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/keelson-project/keelson/resources/k8s"
)

// plainData gives the value as maps, slices and scalars, without the entries that are invalid.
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

// jsonNumber keeps a number's spelling where JSON allows it. What JSON cannot hold stays text.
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
	document, _ := k8s.NewDocument(data) // plainData gives nothing that JSON cannot hold

	return document
}

func emit(documents []*node) ([]byte, error) {
	var out bytes.Buffer

	for i, document := range documents {
		text, err := yaml.Dump(document.toYAML(), yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
		if err != nil {
			return nil, err
		}

		if i > 0 {
			out.WriteString("---\n")
		}

		out.Write(text)
	}

	return out.Bytes(), nil
}

func (n *node) toYAML() *yaml.Node {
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

			y.Content = append(y.Content, child.toYAML())
		}

		return y
	case kindText:
		return yamlText(n.text, n.plain)
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: n.text}
	}
}

// yamlText leaves the style to the encoder, except where that would change the meaning: a quoted
// "yes" or "<<", and lines whose leading space a block would lose.
func yamlText(text string, plain bool) *yaml.Node {
	y := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	_, readsAsBool := (&node{kind: kindText, plain: true, text: text}).boolean()

	if readsAsBool && !plain || text == "<<" || strings.ContainsFunc(text, isLineSeparator) || strings.TrimSpace(text) == "" || !strings.HasPrefix(text, strings.TrimSpace(text)) {
		y.Style = yaml.DoubleQuotedStyle
	}

	return y
}
