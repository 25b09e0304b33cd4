package nodepatch

import (
	"cmp"
	"errors"
	"maps"
	"sync"

	"github.com/keelson-project/keelson/internal/kubeapi/rollout"
)

// cache holds what an agent's two watches have delivered.
type cache struct {
	mutex sync.Mutex
	// lastSeen also has deleted patches, until the node has removed them.
	patches, lastSeen rollout.Patches
	// The watch lags behind the node's own writes, so the newer of these two records counts.
	watched, written      rollout.NodeRecord
	patchesErr, recordErr error
}

func newCache() cache {
	notListed := errors.New("the NodePatches have not been listed yet")

	return cache{lastSeen: rollout.Patches{}, patchesErr: notListed, recordErr: notListed}
}

func (c *cache) setPatches(patches map[string]rollout.Patch, err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()

	c.patches, c.patchesErr = maps.Clone(patches), err
	maps.Copy(c.lastSeen, patches)
}

func (c *cache) setWatched(record rollout.NodeRecord, err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()

	if c.recordErr = err; err == nil {
		c.watched = record
	}

	// The ConfigMap has been deleted.
	if err == nil && record.Version == 0 {
		c.written = record
	}
}

func (c *cache) setWritten(record rollout.NodeRecord) {
	c.mutex.Lock()
	defer c.mutex.Unlock()

	c.written = record
}

// inputs is everything that one pass decides on.
type inputs struct {
	condition Condition
	patches   rollout.Patches
	record    rollout.NodeRecord
	tasks     []rollout.Task
}

func (c *cache) read(condition Condition) (inputs, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()

	if err := cmp.Or(c.patchesErr, c.recordErr); err != nil || condition.UID == "" {
		return inputs{}, err
	}

	in := inputs{condition, c.patches, c.watched, c.patches.Tasks(condition.Labels, condition.Patches)}
	if c.written.Version > c.watched.Version {
		in.record = c.written
	}

	// A deleted patch is removed with the settings that it last had.
	for i, task := range in.tasks {
		if last := c.lastSeen[task.Name]; task.Deleted {
			in.tasks[i].MaxUnavailable, in.tasks[i].Drain = last.MaxUnavailable, last.Drain
		}
	}

	maps.DeleteFunc(c.lastSeen, func(name string, _ rollout.Patch) bool {
		return condition.Patches[name].Digest == "" && c.patches.Get(name).Deleted
	})

	return in, nil
}
