package machineconfig

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/resources/k8s"
)

// json returns the value without its invalid entries. The text is what k8s.NewDocument makes of the same maps and
// slices, which would take several times the memory.
func (n *node) json() k8s.Document {
	var w jsonWriter

	w.encoder = json.NewEncoder(&w.text)
	w.encoder.SetEscapeHTML(false)
	w.value(n)

	return k8s.Document(w.text.String())
}

type jsonWriter struct {
	text    bytes.Buffer
	encoder *json.Encoder
}

func (w *jsonWriter) value(n *node) {
	switch n.kind {
	case kindMap:
		entries := slices.DeleteFunc(n.present(), func(child *node) bool { return child.invalid })
		slices.SortFunc(entries, func(a, b *node) int { return strings.Compare(a.key, b.key) })

		w.collection("{}", entries, func(child *node) {
			w.scalar(child.key)
			w.text.WriteByte(':')
			w.value(child)
		})
	case kindList:
		w.collection("[]", n.present(), w.value)
	case kindBool:
		w.scalar(n.isTrue())
	case kindNumber:
		w.scalar(jsonNumber(n.text))
	default:
		w.scalar(n.text)
	}
}

func (w *jsonWriter) collection(brackets string, children []*node, write func(*node)) {
	w.text.WriteByte(brackets[0])

	for i, child := range children {
		if i > 0 {
			w.text.WriteByte(',')
		}

		write(child)
	}

	w.text.WriteByte(brackets[1])
}

func (w *jsonWriter) scalar(value any) {
	_ = w.encoder.Encode(value) // jsonNumber returns no number that JSON lacks
	w.text.Truncate(w.text.Len() - len("\n"))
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
	document, _ := k8s.NewDocument(data) // it is given only scalars

	return document
}
