package term

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Value prints anything that encoding/json can encode, as JSON or YAML.
func (t *Term) Value(format string, value any) error {
	text, err := k8s.NewDocument(value)
	if err != nil {
		return err
	}

	if format == YAML {
		out, err := MarshalYAML(text)
		if err != nil {
			return err
		}

		return t.Documents(YAML, out)
	}

	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte(text), "", "  "); err != nil {
		return err
	}

	// encoding/json does not escape DEL or the C1 controls.
	return t.Raw([]byte(escapeUnsafe(indented.String()+"\n", func(c rune) string { return fmt.Sprintf(`\u%04x`, c) })))
}

// MarshalYAML encodes a value in the style that all commands use.
func MarshalYAML(value any) ([]byte, error) {
	return yaml.Dump(value, yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
}

// Encode returns an API message as JSON, including zero fields. Plans are encoded by planData.
func Encode(message proto.Message) (json.RawMessage, error) {
	if plan, ok := message.(*keelsonv1.Plan); ok {
		return encode(planData(plan))
	}

	text, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(message)

	holder, ok := message.(interface{ GetPlan() *keelsonv1.Plan })
	if err != nil || !ok || holder.GetPlan() == nil {
		return text, err
	}

	var fields map[string]any
	if err := k8s.Document(text).Decode(&fields); err != nil {
		return nil, err
	}

	fields["plan"] = planData(holder.GetPlan())

	return encode(fields)
}

func encode(value any) (json.RawMessage, error) {
	text, err := k8s.NewDocument(value)

	return json.RawMessage(text), err
}

// Message prints an API message.
func (t *Term) Message(format string, message proto.Message) error {
	text, err := Encode(message)
	if err != nil {
		return err
	}

	return t.Value(format, text)
}

// Documents prints a YAML stream as it is, or as one JSON value after another.
func (t *Term) Documents(format string, text []byte) error {
	// The YAML encoder leaves some unsafe characters unescaped. Such text is printed as JSON, which is valid YAML.
	if format == YAML && !bytes.ContainsFunc(text, isUnsafe) {
		return t.Raw(text)
	}

	values, err := Decode(text)

	for i := 0; err == nil && i < len(values); i++ {
		if format == YAML && i > 0 {
			t.Printf("---")
		}

		err = t.Value(JSON, values[i])
	}

	return err
}

// Raw prints text that is already escaped.
func (t *Term) Raw(text []byte) error {
	_, err := t.Out.writer.Write(text)

	return err
}

// Decode reads a YAML stream into maps, slices and scalars. Numbers keep their original text.
func Decode(text []byte) ([]any, error) {
	var values []any

	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node

		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, err
		}

		values = append(values, valueOf(document.Content[0]))
	}
}

func valueOf(node *yaml.Node) any {
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.MappingNode:
		entries := map[string]any{}
		for pair := range slices.Chunk(node.Content, 2) {
			entries[pair[0].Value] = valueOf(pair[1])
		}

		return entries
	case node.Kind == yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			items[i] = valueOf(item)
		}

		return items
	case tag == "!!null":
		return nil
	case tag == "!!bool":
		return strings.EqualFold(node.Value, "true")
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(node.Value)):
		return json.Number(node.Value)
	default:
		return node.Value
	}
}
