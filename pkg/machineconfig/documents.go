package machineconfig

import "slices"

// patcher applies layers to the config, one at a time.
type patcher struct {
	merger

	parser parser
	// documents is the config so far: a map from each document's identity to the document.
	documents *node
}

// mainDocument is the identity of the document that has no kind.
const mainDocument = "main"

func identify(document *node) string {
	if document.get("kind") == nil && document.get("apiVersion") == nil {
		return mainDocument
	}

	return document.get("kind").value() + "/" + document.get("name").value()
}

// apply merges one layer. The base is treated as a patch on an empty config.
func (p *patcher) apply(layer Layer, isBase bool) {
	documents, ok := p.parser.parse(layer)
	if !ok {
		return
	}

	seen := map[string]*node{}

	for _, document := range documents {
		switch id := identify(document); {
		case document.kind == kindList && !isBase:
			p.applyJSONPatch(document)
		case document.kind != kindMap:
			p.fail(codeWrongType, document.position(), nil, "a document must be a map, not "+document.kind.String(),
				`start it with "machine:" or "kind:", and put a space after each colon`)
		case seen[id] != nil && (isBase || id != mainDocument):
			p.fail(codeDuplicate, document.position(), nil, "this file has the same document at "+seen[id].position().String(), "merge the two, or move one to a patch")
		case document.hasDirective(directiveDelete):
			p.deleteDocument(id, document)
		default:
			seen[id], document.key = document, id
			kind := document.get("kind").value()
			p.mergeChild(p.documents, document, documentShapes()[kind], rootPath(kind))
		}
	}
}

func (p *patcher) deleteDocument(id string, document *node) {
	document.key = id
	document.children = slices.DeleteFunc(document.children, func(child *node) bool {
		return slices.Contains([]string{"apiVersion", "version", "kind", "name"}, child.key)
	})
	document.index = nil

	p.mergeChild(p.documents, document, nil, nil)
}

// rootPath returns the prefix of all key paths in a document of this kind.
func rootPath(kind string) path {
	if kind == "" {
		return nil
	}

	return path{kind}
}
