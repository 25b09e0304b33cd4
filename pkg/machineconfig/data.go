package machineconfig

import "github.com/keelson-project/keelson/resources/k8s"

// Text returns a file that is not a machine config as UTF-8 with Unix line endings. It accepts the same encodings and
// sizes as Load.
func (l Layer) Text() (string, Problems) {
	r, text := &reporter{}, toText(l.Data)

	if len(l.Data) > maxFileSize {
		r.fail(codeLimit, Position{File: l.Name}, nil, "the file is over the limit of 4 MiB", "check its name")
	} else {
		checkCharacters(r, l.Name, text)
	}

	return text, r.problems
}

// Documents parses a YAML or JSON file that is not a machine config, with the same checks and limits as Load. It leaves
// out keys that have no value.
func (l Layer) Documents() ([]k8s.Document, Problems) {
	p := parser{reporter: &reporter{}}
	roots, _ := p.parse(l)

	documents := make([]k8s.Document, len(roots))
	for i, root := range roots {
		omitNulls(root)
		documents[i] = root.json()
	}

	return documents, p.problems
}

func omitNulls(n *node) {
	n.invalid = n.kind == kindNull

	for _, child := range n.children() {
		omitNulls(child)
	}
}
