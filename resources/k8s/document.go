package k8s

import (
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Document is a free-form object, held as JSON text; the empty string stands for none.
// Text, unlike a map, keeps its numbers exact over gRPC and cannot be changed through a copy.
// In YAML it appears as the object itself.
type Document string

// NewDocument encodes a value. Equal maps give equal documents.
func NewDocument(value any) (Document, error) {
	var text strings.Builder

	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)

	if err := encoder.Encode(value); err != nil {
		return "", err
	}

	return Document(strings.TrimSuffix(text.String(), "\n")), nil
}

// Decode fills target, such as a *v1beta1.KubeletConfiguration. Where the target is
// free-form, numbers arrive as json.Number. An empty document leaves the target unchanged.
func (d Document) Decode(target any) error {
	if d == "" {
		return nil
	}

	decoder := json.NewDecoder(strings.NewReader(string(d)))
	decoder.UseNumber()

	return decoder.Decode(target)
}

// MarshalYAML implements yaml.Marshaler.
func (d Document) MarshalYAML() (any, error) {
	var value any
	if err := d.Decode(&value); err != nil {
		return nil, err
	}

	return bareNumbers(value), nil
}

// bareNumbers stops the YAML encoder from quoting json.Number, which is a string type.
func bareNumbers(value any) any {
	switch value := value.(type) {
	case json.Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: value.String()}
	case map[string]any:
		for key, item := range value {
			value[key] = bareNumbers(item)
		}
	case []any:
		for i, item := range value {
			value[i] = bareNumbers(item)
		}
	}

	return value
}
