package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const cgroupRecord = "cgroups.json"

// cgroupPlan lists the cgroups that a sandbox or a host creates on the machine.
type cgroupPlan struct {
	Groups []cgroup
	Enable []string // v2 controllers to turn on in the parent
}

// createCgroups makes the cgroups that hold a sandbox's hosts. They are
// recorded in dir first, so that they can be found and removed after a crash.
func createCgroups(dir string) (cgroupPlan, error) {
	own, err := cgroupsOf(os.Getpid())
	if err != nil {
		return cgroupPlan{}, err
	}
	plan, err := planCgroups(own, filepath.Base(dir))
	if err != nil {
		return cgroupPlan{}, err
	}
	if err := writeCgroupRecord(dir, plan); err != nil {
		return cgroupPlan{}, err
	}
	if err := plan.create(); err != nil {
		return cgroupPlan{}, err
	}
	return plan, plan.delegate()
}

func planCgroups(own []cgroup, name string) (plan cgroupPlan, err error) {
	plan.Groups = slices.Clone(own)
	if isUnified(own) {
		if plan.Groups[0].Dir, plan.Enable, err = v2Parent(own[0]); err != nil {
			return cgroupPlan{}, fmt.Errorf("choose a parent cgroup: %w", err)
		}
	}
	plan.Groups = plan.child(name).Groups
	return plan, nil
}

func writeCgroupRecord(dir string, plan cgroupPlan) error {
	data, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, cgroupRecord), data, 0o600)
}

func readCgroupRecord(dir string) (cgroupPlan, error) {
	var plan cgroupPlan
	data, err := os.ReadFile(filepath.Join(dir, cgroupRecord))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return cgroupPlan{}, err
	}
	if !json.Valid(data) {
		return cgroupPlan{}, nil // the run ended before it wrote the record, so it created no cgroups
	}
	if err := json.Unmarshal(data, &plan); err != nil {
		return cgroupPlan{}, fmt.Errorf("read %s in %s: %w", cgroupRecord, dir, err)
	}
	for _, group := range plan.Groups {
		if filepath.Base(group.Dir) != filepath.Base(dir) {
			return cgroupPlan{}, fmt.Errorf("%s in %s names %s, which does not belong to that sandbox", cgroupRecord, dir, group.Dir)
		}
	}
	return plan, nil
}

func (p cgroupPlan) child(name string) cgroupPlan {
	groups := slices.Clone(p.Groups)
	for i := range groups {
		groups[i].Dir = filepath.Join(groups[i].Dir, name)
	}
	return cgroupPlan{Groups: groups}
}

func (p cgroupPlan) create() error {
	for _, group := range p.Groups {
		if err := setControllers(filepath.Dir(group.Dir), "+", p.Enable); err != nil {
			return fmt.Errorf("%w (in a container, move its processes out of its root cgroup first)", err)
		}
		if err := os.Mkdir(group.Dir, 0o755); err != nil {
			return fmt.Errorf("create a cgroup: %w", err)
		}
		if slices.Contains(strings.Split(group.Controllers, ","), "cpuset") {
			if err := inheritCpuset(group.Dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// delegate enables a v2 cgroup's controllers for its children. This also stops
// other programs from disabling them in an ancestor.
func (p cgroupPlan) delegate() error {
	if !isUnified(p.Groups) {
		return nil
	}
	controllers, err := readWords(filepath.Join(p.Groups[0].Dir, "cgroup.controllers"))
	if err != nil {
		return err
	}
	return setControllers(p.Groups[0].Dir, "+", controllers)
}

func setControllers(dir, sign string, controllers []string) error {
	if len(controllers) == 0 {
		return nil
	}
	change := sign + strings.Join(controllers, " "+sign)
	if err := os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), []byte(change), 0o644); err != nil {
		return fmt.Errorf("set cgroup controllers %s: %w", change, err)
	}
	return nil
}

// inheritCpuset is needed because a new v1 cpuset is empty, and no process can join an empty one.
func inheritCpuset(dir string) error {
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		value, err := os.ReadFile(filepath.Join(filepath.Dir(dir), name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), value, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// joinCgroups moves the calling process, with all its threads.
func joinCgroups(groups []cgroup) error {
	for _, group := range groups {
		if err := os.WriteFile(filepath.Join(group.Dir, "cgroup.procs"), []byte("0"), 0o644); err != nil {
			return fmt.Errorf("join a cgroup: %w", err)
		}
	}
	return nil
}

// dirs lists the cgroups and their descendants, children first.
func (p cgroupPlan) dirs() []string {
	var dirs []string
	for _, group := range p.Groups {
		// Cgroups can disappear during the walk. If one is missed, removing its parent fails and is retried.
		_ = filepath.WalkDir(group.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	slices.Reverse(dirs)
	return dirs
}

// thaw is needed because under v1 a frozen process survives SIGKILL, and runc
// freezes containers while it updates them.
func (p cgroupPlan) thaw() {
	for _, dir := range p.dirs() {
		if file, err := os.OpenFile(filepath.Join(dir, "freezer.state"), os.O_WRONLY, 0); err == nil {
			_, _ = file.WriteString("THAWED")
			_ = file.Close()
		}
	}
}

// remove kills the processes in the cgroups, and removes the cgroups.
func (p cgroupPlan) remove() error {
	if err := retryRemoval(p.removeOnce); err != nil {
		return fmt.Errorf("remove cgroups: %w", err)
	}
	for _, controller := range p.Enable {
		// The kernel refuses while another sandbox uses the controller.
		_ = setControllers(filepath.Dir(p.Groups[0].Dir), "-", []string{controller})
	}
	return nil
}

func (p cgroupPlan) removeOnce() error {
	var first error
	for _, dir := range p.dirs() {
		if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			first = cmp.Or(first, err)
			killMembers(dir)
		}
	}
	if first != nil {
		p.thaw()
	}
	return first
}

// killMembers opens a handle to each process and then reads the cgroup again,
// so that it cannot kill an unrelated process that has reused a member's PID.
func killMembers(dir string) {
	procs := filepath.Join(dir, "cgroup.procs")
	members, _ := readWords(procs) // a cgroup that is gone has none
	for _, member := range members {
		pid, err := strconv.Atoi(member)
		if err != nil || pid <= 0 {
			continue
		}
		process, err := os.FindProcess(pid)
		if err != nil {
			continue
		}
		if still, _ := readWords(procs); slices.Contains(still, member) {
			_ = process.Kill() // it may have exited since
		}
		_ = process.Release()
	}
}
