package machineconfig

import "go.yaml.in/yaml/v4"

// The limits on input.
const (
	maxFileSize = 4 << 20
	maxPatches  = 1000
	maxDepth    = 100
	maxNodes    = 1_000_000
	maxRepeated = 16 << 20

	tooManyNodes = "over the limit of 1,000,000 nodes, once aliases are expanded"
	tooDeep      = "nested deeper than the limit of 100 levels"
	tooRepeated  = "over the limit of 16 MiB of text that aliases and copies repeat"
)

// treeSize is the size of a value. Its counts saturate just past the limits, so that they cannot overflow.
type treeSize struct{ nodes, depth, bytes int }

func (e treeSize) withChild(child treeSize) treeSize {
	return treeSize{min(e.nodes+child.nodes, maxNodes+1), max(e.depth, child.depth+1), min(e.bytes+child.bytes, maxRepeated+1)}
}

// exceededLimit returns the message for the first limit that is exceeded, or "".
func (e treeSize) exceededLimit() string {
	switch {
	case e.depth > maxDepth:
		return tooDeep
	case e.nodes > maxNodes:
		return tooManyNodes
	case e.bytes > maxRepeated:
		return tooRepeated
	default:
		return ""
	}
}

// addToTotal counts a value against the limits, and returns the message for one that is now exceeded.
func (p *parser) addToTotal(size treeSize) string {
	p.total = treeSize{p.total.nodes + size.nodes, max(p.total.depth, size.depth), p.total.bytes + size.bytes}

	return p.total.exceededLimit()
}

// checkLimits checks a document against the limits before any alias is expanded.
func (p *parser) checkLimits(root *yaml.Node) bool {
	var written int

	size := p.measure(root, &written)
	if size.bytes <= maxRepeated {
		size.bytes -= written
	}

	exceeded := p.addToTotal(size)
	if exceeded != "" {
		p.fail(codeLimit, p.mark(root).position(), nil, exceeded, "make it flatter or smaller, and check what its aliases repeat")
	}

	return exceeded == ""
}

// measure returns a value's expanded size. It adds the bytes that appear literally in the file to written.
func (p *parser) measure(y *yaml.Node, written *int) treeSize {
	if y.Kind == yaml.AliasNode {
		if size, complete := p.anchored[y.Alias]; complete {
			return size
		}

		return treeSize{depth: maxDepth + 1} // the alias is inside its own anchor
	}

	size := treeSize{nodes: 1, bytes: len(y.Value)}
	*written += size.bytes

	for _, child := range y.Content {
		size = size.withChild(p.measure(child, written))
	}

	if y.Anchor != "" {
		p.anchored[y] = size
	}

	return size
}

// checkNodeEstimate rejects a file before it is parsed, because the parser would need hundreds of megabytes to reach
// the node limit.
func (p *parser) checkNodeEstimate(name, text string) bool {
	// One byte creates at most two nodes.
	if room := maxNodes - p.total.nodes; 2*len(text) <= room || estimateNodes(text) <= room {
		return true
	}

	p.total.nodes = maxNodes + 1
	p.fail(codeLimit, Position{File: name}, nil, tooManyNodes, "make the config smaller")

	return false
}
