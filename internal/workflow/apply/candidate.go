package apply

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// builder works out the candidate, which is the revision that a change asks for. It reads the files
// once, so that a retry never picks up a half-saved edit.
type builder struct {
	*change

	store  *store.Store
	good   *store.Revision
	staged *store.Staged
	onDisk configdir.Files
	bootID string
}

// buildCandidate works out the files that a change asks for, and merges them.
func buildCandidate(c *change, revisions *store.Store, bootID string) error {
	// Until these writes are done, the directory is neither the old config nor the new one.
	if err := revisions.FinishWrites(); err != nil {
		return fmt.Errorf("the last change has not been written to %s: %w; fix that, and run `keelson apply`", revisions.Dir.Path, err)
	}

	onDisk, problems := revisions.Dir.Read()
	b := builder{c, revisions, revisions.Good(), revisions.Staged(), onDisk, bootID}

	c.preferredKubelet = b.good.Kubelet
	if c.Stage || c.Cause == Apply && c.Config == nil {
		c.preferredKubelet = revisions.StagedKubelet()
	}

	files, configPatches, err := b.wantedLayers()
	if err != nil {
		return err
	}

	r := &c.revision
	*r = store.Revision{Number: revisions.LastNumber + 1, Time: time.Now(), Cause: string(c.Cause), Author: c.Author, Layers: files, Base: b.good.Number}
	r.Provisional, r.ConfigPatches = b.good.Provisional, configPatches

	if c.readsDirectory() {
		c.problems = problems
	} else if r.Unwritten, err = b.planWrites(files); err != nil {
		return err
	}

	// A node that opts out drops all NodePatches.
	if patches := c.nodePatches(b.good); len(patches) > 0 && b.hasBase() {
		if local, _ := r.LocalLayers().Load(); local == nil || local.Host.ClusterPatches {
			r.NodePatches = patches
		}
	}

	edits := b.good.Diff(r)
	r.Changed, r.Checksum = edits.Names(), edits.Checksum()

	return cmp.Or(b.refuseRepeat(), b.merge())
}

func (b builder) wantedLayers() (files, configPatches configdir.Files, err error) {
	if b.Cause == Rollback {
		return b.layersOfTarget()
	} else if configPatches, err = b.configPatches(); err == nil {
		files, err = b.wantedFiles()
	}

	return files, configPatches, err
}

func (b builder) wantedFiles() (configdir.Files, error) {
	switch basis := b.basis(); {
	case b.unattended():
		return b.filesWithStaged(), nil
	case b.readsDirectory():
		return b.onDisk, nil
	case b.editsLayerOnly():
		return basis, nil
	case b.Cause == Patch:
		name, err := b.store.Dir.Patch(b.Patch.Name, basis)
		if err == nil && b.Patch.Delete && basis.Get(name).Remove {
			b.notes = append(b.notes, "there is no patch "+name+" in the active revision")
		}

		return basis.With(configdir.Edit{Name: name, Data: b.Patch.Data, Remove: b.Patch.Delete}), err
	default:
		return b.filesWithConfig(basis)
	}
}

// basis is the files that a change through the API modifies.
func (b builder) basis() configdir.Files {
	switch {
	case !b.good.Exists():
		return b.onDisk
	case b.Stage:
		return b.good.Layers.With(b.staged.EditsIn(b.onDisk)...)
	default:
		return b.good.Layers
	}
}

// filesWithStaged returns the files for a start or a reload. The first start after a boot applies the
// staged change by itself, because that is what was checked, and perhaps forced.
func (b builder) filesWithStaged() configdir.Files {
	switch s := b.staged; {
	case s != nil && s.Boot == b.bootID:
		return s.Undo(b.onDisk, b.good)
	case s == nil || s.Boot == "" || !b.good.Exists() || b.Cause != Start:
		return b.onDisk
	default:
		b.fromStaged, b.preferredKubelet, b.Force, b.Author = true, b.store.StagedKubelet(), s.Force, s.Author

		return b.good.Layers.With(s.EditsIn(b.onDisk)...)
	}
}

func (b builder) layersOfTarget() (files, configPatches configdir.Files, _ error) {
	number := cmp.Or(b.Target, b.store.History.KeptBefore(b.good.Number))
	if number == 0 {
		return nil, nil, errors.New("there is no earlier revision that worked; `keelson history` lists them")
	}

	target, err := b.store.Read(number)
	b.preferredKubelet = target.Kubelet

	if err == nil && b.Stage && len(b.good.ConfigPatches.Diff(target.ConfigPatches)) > 0 {
		err = errNoFileToStage
	}

	return target.Layers, target.ConfigPatches, err
}

func (b builder) filesWithConfig(basis configdir.Files) (configdir.Files, error) {
	if keep := b.Config.KeepFromDirectory; b.replacesAll() {
		basis = xslices.Filter(b.onDisk, func(file machineconfig.Layer) bool { return keep != nil && keep(filepath.Base(file.Name)) })
	}

	edits := configdir.Edits{{Name: b.store.Dir.Base(), Data: b.Config.Base}}

	for _, patch := range b.Config.Patches {
		name, err := b.store.Dir.Patch(patch.Name, nil)
		if err != nil {
			return nil, err
		} else if edits.Affects(name) {
			return nil, fmt.Errorf("there are two patches named %q; rename one", patch.Name)
		}

		edits = append(edits, configdir.Edit{Name: name, Data: patch.Data})
	}

	return basis.With(edits...), nil
}

// planWrites returns the edits to the config directory. It refuses to overwrite a change that was
// applied while this one was queued, or a manual edit.
func (b builder) planWrites(wanted configdir.Files) (configdir.Edits, error) {
	if b.editsLayerOnly() {
		return nil, nil
	}

	changed := b.basis().Diff(wanted)
	if since := b.basedOn.Layers.Diff(b.good.Layers); slices.ContainsFunc(changed.Names(), since.Affects) {
		return nil, outdated(b.basedOn.Number, b.good.Number)
	}

	// A file that the request names is written even if the active revision already has that content.
	edits := xslices.Filter(b.onDisk.Diff(wanted), func(e configdir.Edit) bool {
		return changed.Affects(e.Name) || b.namesFile(e.Name, wanted) || b.Cause == Rollback && len(changed) == 0
	})

	for _, e := range edits {
		if info, err := os.Lstat(e.Name); err == nil && info.Mode().Type() == os.ModeSymlink {
			b.notes = append(b.notes, e.Name+" is a symbolic link; the link is replaced, and its target is left unchanged")
		}
	}

	writes, overwrites := configdir.Prepare(edits, b.onDisk, b.good.Layers.With(b.staged.EditsIn(b.onDisk)...), time.Now())

	switch names := strings.Join(overwrites.Names(), ", "); {
	case len(overwrites) == 0:
	case b.Overwrite:
		for _, e := range overwrites {
			writes, b.notes = append(writes, e), append(b.notes, e.Name+" was edited manually, and is backed up as "+e.Backup)
		}
	case b.good.Exists() && len(b.good.Layers.Diff(wanted)) == 0:
		b.notes = append(b.notes, "a manual edit of "+names+" is left in place; --overwrite backs it up and replaces it")
	default:
		return nil, fmt.Errorf("this would overwrite a manual edit of %s; run `keelson apply` to apply that edit first, or use --overwrite to back it up and replace it", names)
	}

	return writes, nil
}

func (b builder) namesFile(file string, wanted configdir.Files) bool {
	if b.Cause == Patch {
		name, _ := b.store.Dir.Patch(b.Patch.Name, wanted)

		return file == name
	}

	return b.Cause == Apply && (b.replacesAll() || file == b.store.Dir.Base())
}

// refuseRepeat stops a change that was rolled back from being retried unless someone asks for it again.
func (b builder) refuseRepeat() error {
	var since uint64
	if b.fromStaged {
		since = b.staged.After
	}

	switch failure := b.store.History.FailureOf(b.revision.Checksum, since); {
	case failure == nil || len(b.revision.Changed) == 0 && b.preferredKubelet == b.good.Kubelet:
		return nil
	case b.unattended():
		return reconcile.Invalid(fmt.Errorf("these files have failed before: %w\nEdit them, or run `keelson apply` to try them again", failure))
	case b.Rollout.Resumed || b.Cause == Controller:
		return failure
	default:
		return nil
	}
}

func (b builder) hasBase() bool {
	return len(b.revision.Layers) > 0 && b.revision.Layers[0].Name == b.store.Dir.Base()
}

// merge fails only if the files give no config at all. Other problems are reported together with those that preflight finds.
func (b builder) merge() error {
	if files := b.revision.AllLayers(); b.problems.Err() == nil && b.hasBase() {
		merged, problems := machineconfig.Load(files[0], files[1:]...)
		if merged != nil {
			problems = append(problems, plan.CheckCluster(merged)...)
		}

		b.revision.Config = merged
		b.problems = slices.Concat(b.problems, problems, preflight.KubeletOverrides(b.good, &b.revision, b.addedLayer()))
	}

	switch err := b.problems.Err(); {
	case err != nil && b.revision.Config == nil:
		return reconcile.Invalid(err)
	case !b.hasBase():
		return reason.With(reason.NoConfig, reconcile.Waiting("%s; run `keelson join` or `keelson adopt`, or write it (`keelson init` prints a template) and run `keelson apply`", b.store.Dir.Base()))
	default:
		return nil
	}
}

func outdated(seen, active uint64) error {
	return fmt.Errorf("the change was made against revision %d, but revision %d is active now; check `keelson history`, and submit it again", seen, active)
}
