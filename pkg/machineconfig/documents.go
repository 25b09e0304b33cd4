package machineconfig

import "slices"

// stream is the config as patched so far: a map from each document's identity to the document.
type stream struct {
	parser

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

// apply merges a layer into the stream. The base is a patch like any other, applied to nothing.
func (s *stream) apply(layer Layer, isBase bool) {
	documents, ok := s.parse(layer)
	if !ok {
		return
	}

	seen := map[string]*node{}

	for _, document := range documents {
		switch id := identify(document); {
		case document.kind == kindList && !isBase:
			s.applyJSONPatch(document)
		case document.kind != kindMap:
			s.fail(codeWrongType, document.position(), nil, "a document must be a map, not "+document.kind.String(),
				`start it with "machine:" or "kind:", and mind the space after each colon`)
		case seen[id] != nil && (isBase || id != mainDocument):
			s.fail(codeDuplicate, document.position(), nil, "this file has the same document at "+seen[id].position().String(), "join the two, or move one to a patch")
		case document.says(directiveDelete):
			s.deleteDocument(id, document)
		default:
			seen[id], document.key = document, id
			kind := document.get("kind").value()
			s.mergeChild(s.documents, document, documentShapes()[kind], rootPath(kind))
		}
	}
}

func (s *stream) deleteDocument(id string, document *node) {
	document.key = id
	document.children = slices.DeleteFunc(document.children, func(child *node) bool {
		return slices.Contains([]string{"apiVersion", "version", "kind", "name"}, child.key)
	})
	document.index = nil

	s.mergeChild(s.documents, document, nil, nil)
}

// rootPath is what the key paths in a document of this kind start with.
func rootPath(kind string) path {
	if kind == "" {
		return nil
	}

	return path{kind}
}
