package machineconfig

import (
	"sync"
	"weak"
)

// tree holds the merged documents of a Config, for Origins, Locate and YAML. They take about ten times the memory of
// their files.
type tree struct {
	// applyLayers is nil if the documents are too small to be worth releasing.
	applyLayers func(*patcher)

	mutex    sync.Mutex
	held     *view // nil after Release
	released weak.Pointer[view]
}

func newTree(merged *view, nodes int, applyLayers func(*patcher)) *tree {
	const worthReleasing = 10_000

	if nodes < worthReleasing {
		applyLayers = nil
	}

	return &tree{applyLayers: applyLayers, held: merged}
}

// Release frees most of the memory of a large config. Call it for one that is kept for long. The config stays fully
// usable, but Origins, Locate and YAML may then take as long as Load, and need the Data of the layers to be unchanged.
func (c *Config) Release() {
	if c == nil || c.tree == nil || c.tree.applyLayers == nil {
		return
	}

	c.tree.mutex.Lock()
	defer c.tree.mutex.Unlock()

	if c.tree.held != nil {
		c.tree.held, c.tree.released = nil, weak.Make(c.tree.held)
	}
}

// get merges the layers again if the documents have been released and collected.
func (t *tree) get() *view {
	if t == nil {
		return &view{} // the Config was not made by Load
	}

	t.mutex.Lock()
	defer t.mutex.Unlock()

	if t.held != nil {
		return t.held
	}

	merged := t.released.Value()
	if merged == nil {
		_, merged = mergeAndCheck(t.applyLayers)
		t.released = weak.Make(merged)
	}

	return merged
}
