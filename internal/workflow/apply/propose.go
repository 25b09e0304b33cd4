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

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// propose works out the files that a request comes to, and merges them.
func (c *change) propose() error {
	// Until they are done, the directory is neither the old config nor the new.
	if err := c.finishWrites(); err != nil {
		return fmt.Errorf("the last change has yet to reach %s: %w; mend that, and run `keelson apply`", c.ConfigDir, err)
	}

	good := c.good.Load()
	found, problems := c.dir.Read()
	c.preferred = good.pin()

	if c.Stage || c.Cause == Apply && c.Config == nil {
		c.preferred = c.staged.Load().kubeletAfter(good)
	}

	files, err := c.wanted(found)
	if err != nil {
		return err
	}

	if c.readsDirectory() {
		c.problems = problems
	} else if err := c.planWrites(found, files); err != nil {
		return err
	}

	c.revision = revision{Number: c.lastNumber + 1, Time: time.Now(), Cause: c.Cause, Author: c.Author, Layers: files, Base: good.number()}

	// A node that opts out drops them all.
	if cluster := c.clusterLayers(good); len(cluster) > 0 && c.hasBase() && optedIn(files) {
		c.revision.Cluster = cluster
	}

	edits := good.until(&c.revision)
	c.revision.Changed, c.revision.Checksum = edits.Names(), edits.Checksum()

	return cmp.Or(c.refuseRepeat(), c.load())
}

// refuseRepeat keeps a change that nobody has asked for anew from failing in a loop.
func (c *change) refuseRepeat() error {
	var since uint64
	if c.takesStaged {
		since = c.staged.Load().After
	}

	switch failed := c.failedBefore(c.revision, since); {
	case failed == nil || len(c.revision.Changed) == 0 && c.preferred == c.good.Load().pin():
		return nil
	case c.unattended():
		return reconcile.Invalid(fmt.Errorf("these files were rolled back as revision %d: %s\nEdit them, or run `keelson apply` to try them again", failed.Number, failed.Reason))
	case c.Rollout.Resumed:
		return errors.New(failed.story())
	default:
		return nil
	}
}

func (c *change) hasBase() bool {
	return len(c.revision.Layers) > 0 && c.revision.Layers[0].Name == c.dir.Base()
}

func (c *change) load() error {
	files, hasBase := c.revision.all(), c.hasBase()

	if c.problems.Err() == nil && hasBase {
		loaded, more := machineconfig.Load(files[0], files[1:]...)
		if c.revision.config, c.problems = loaded, append(c.problems, more...); loaded != nil {
			c.problems = append(c.problems, plan.CheckCluster(loaded)...)
		}
	}

	switch err := c.problems.Err(); {
	case err != nil && c.revision.config == nil:
		return reconcile.Invalid(err)
	case !hasBase:
		return reconcile.Waiting("%s; run `keelson join` or `keelson adopt`, or write it (`keelson init` prints a start) and run `keelson apply`", c.dir.Base())
	default:
		return nil
	}
}

// basis is what a change through the API builds on.
func (c *change) basis(found configdir.Files) configdir.Files {
	switch good := c.good.Load(); {
	case good == nil:
		return found
	case c.Stage:
		return good.Layers.With(c.staged.Load().heldIn(found)...)
	default:
		return good.Layers
	}
}

func (c *change) wanted(found configdir.Files) (configdir.Files, error) {
	switch basis := c.basis(found); {
	case c.unattended():
		return c.takeStaged(found), nil
	case c.readsDirectory():
		return found, nil
	case c.Cause == Rollout:
		return basis, nil
	case c.Cause == Rollback:
		target, err := c.rollbackTarget()
		c.preferred = target.Kubelet

		return target.Layers, err
	case c.Cause == Patch:
		name, err := c.dir.Patch(c.Patch.Name, basis)
		if err == nil && c.Patch.Delete && basis.Get(name).Remove {
			c.note("there is no patch " + name + " in the active revision")
		}

		return basis.With(configdir.Edit{Name: name, Data: c.Patch.Data, Remove: c.Patch.Delete}), err
	default:
		return c.replaced(basis, found)
	}
}

func (c *change) replaced(basis, found configdir.Files) (configdir.Files, error) {
	edits := configdir.Edits{{Name: c.dir.Base(), Data: c.Config.Base}}
	if c.replacesAll() {
		basis = xslices.Filter(found, func(file machineconfig.Layer) bool {
			return c.Config.KeepFromDirectory != nil && c.Config.KeepFromDirectory(filepath.Base(file.Name))
		})
	}

	for _, patch := range c.Config.Patches {
		name, err := c.dir.Patch(patch.Name, nil)
		if err != nil {
			return nil, err
		} else if edits.Touch(name) {
			return nil, fmt.Errorf("there are two patches named %q; rename one", patch.Name)
		}

		edits = append(edits, configdir.Edit{Name: name, Data: patch.Data})
	}

	return basis.With(edits...), nil
}

func (c *change) rollbackTarget() (revision, error) {
	number, good := c.Target, c.good.Load()

	for _, r := range c.history {
		if c.Target == 0 && r.Stage == kept && r.Number < good.number() {
			number = r.Number
		}
	}

	if number == 0 {
		return revision{}, errors.New("there is no earlier revision that worked; `keelson history` lists them")
	}

	return c.read(number)
}

// planWrites refuses a change that would lose another: one that came between, or a hand edit.
func (c *change) planWrites(found, wanted configdir.Files) error {
	if c.Cause == Rollout {
		return nil
	}

	good := c.good.Load()

	edits := c.basis(found).Until(wanted)
	if between := c.seen.files().Until(good.files()); slices.ContainsFunc(edits.Names(), between.Touch) {
		return outdated(c.seen.number(), good.number())
	}

	// A file that the request names is written even if the active revision has it so.
	edits = xslices.Filter(found.Until(wanted), func(e configdir.Edit) bool { return edits.Touch(e.Name) || c.names(e.Name, wanted, len(edits) == 0) })

	for _, e := range edits {
		if info, err := os.Lstat(e.Name); err == nil && info.Mode().Type() == os.ModeSymlink {
			c.note(e.Name + " is a link; this replaces the link, and leaves the file that it leads to")
		}
	}

	known := good.files().With(c.staged.Load().heldIn(found)...)
	plain, overwriting := configdir.Prepare(edits, found, known, time.Now())
	names := strings.Join(overwriting.Names(), ", ")

	switch c.writes = plain; {
	case len(overwriting) == 0:
	case c.Overwrite:
		c.writes = append(c.writes, overwriting...)

		for _, e := range overwriting {
			c.note(e.Name + " was edited by hand, and is kept as " + e.Aside)
		}
	case good != nil && len(good.Layers.Until(wanted)) == 0:
		c.note("a hand edit of " + names + " stays as it is; --overwrite sets it aside")
	default:
		return fmt.Errorf("that would overwrite a hand edit of %s; run `keelson apply` to try the edit first, or use --overwrite to set it aside", names)
	}

	return nil
}

func (c *change) names(file string, wanted configdir.Files, changesNothing bool) bool {
	switch c.Cause {
	case Patch:
		name, _ := c.dir.Patch(c.Patch.Name, wanted)

		return file == name
	case Rollback:
		return changesNothing
	default:
		return c.replacesAll() || file == c.dir.Base()
	}
}

func outdated(seen, active uint64) error {
	return fmt.Errorf("the change was made against revision %d, and revision %d is active now; see `keelson history`, and make it again", seen, active)
}
