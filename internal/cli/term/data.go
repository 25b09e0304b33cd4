package term

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/resources/k8s"
)

// The formats of -o.
const (
	Text = "text"
	JSON = "json"
	YAML = "yaml"
)

// Format is the value of -o. An allowed format that ends in "=" takes an argument.
type Format struct {
	Name, Argument string

	allowed []string
}

// AddFormat adds -o to a command. The first format is the default.
func AddFormat(command *cobra.Command, allowed ...string) *Format {
	f := &Format{Name: allowed[0], allowed: allowed}
	command.Flags().VarP(f, "output", "o", "the output's format: "+f.choices())
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))

	return f
}

func (f *Format) choices() string {
	return strings.ReplaceAll(strings.Join(f.allowed, ", "), "=", "=TEMPLATE")
}

// String implements pflag.Value.
func (f *Format) String() string { return f.Name }

// Type implements pflag.Value.
func (f *Format) Type() string { return "FORMAT" }

// Set implements pflag.Value.
func (f *Format) Set(text string) error {
	name, argument, hasArgument := strings.Cut(text, "=")
	if hasArgument {
		name += "="
	}

	if !slices.Contains(f.allowed, name) {
		return errors.New("use one of " + f.choices())
	}

	f.Name, f.Argument = name, argument

	return nil
}

// AddShowSecrets adds --show-secrets to a command.
func AddShowSecrets(command *cobra.Command) *bool {
	return command.Flags().Bool("show-secrets", false, "do not mask tokens, keys and other secrets")
}

// Value prints what encoding/json can encode, as JSON or YAML.
func (t *Term) Value(format string, value any) error {
	text, err := k8s.NewDocument(value)
	if err != nil {
		return err
	}

	if format == YAML {
		out, err := yaml.Dump(text, yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
		if err != nil {
			return err
		}

		return t.Documents(YAML, out)
	}

	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte(text), "", "  "); err != nil {
		return err
	}

	// encoding/json leaves DEL and the C1 controls as they are.
	var out strings.Builder

	for _, c := range indented.String() + "\n" {
		if isHostile(c) {
			fmt.Fprintf(&out, `\u%04x`, c)
		} else {
			out.WriteRune(c)
		}
	}

	return t.Raw([]byte(out.String()))
}

// Encode gives an API message as JSON, with the fields that are zero too. A plan is the same from every command.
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
	// The YAML encoder does not escape all that could mislead on a terminal. JSON is YAML too.
	if format == YAML && !bytes.ContainsFunc(text, isHostile) {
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

// Raw prints text that an encoder has made safe.
func (t *Term) Raw(text []byte) error {
	_, err := t.Out.writer.Write(text)

	return err
}

// Decode reads a YAML stream into maps, slices and scalars. Numbers keep their spelling.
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
