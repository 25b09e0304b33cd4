package hostprep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/plan/hostplan"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// Preview is what a change of host settings would do to this host.
type Preview struct {
	// Findings are reasons to refuse the change. Harms are too, unless it is forced.
	Findings, Harms kubelet.Findings
	// Disruptions harm only the pods that are running.
	Disruptions kubelet.Findings
	// CgroupDriver is set if containerd's config changes, and is its driver after that.
	CgroupDriver string
}

// preview is one Preview in progress.
type preview struct {
	*Host
	Preview

	config  *machineconfig.Config
	plan    hostplan.Plan
	changed []hostplan.Name
}

// Preview checks the settings that differ between two configs. from is nil for a node's first. It changes nothing on the host.
func (h *Host) Preview(ctx context.Context, from, to *machineconfig.Config) Preview {
	// The lock is held during a restart of containerd, for which systemd allows minutes.
	endWait := clock.Untimed(ctx)

	h.mutex.Lock()
	defer h.mutex.Unlock()

	endWait()

	var facts hostplan.Facts

	p, err := &preview{Host: h, config: to}, h.load()
	if err == nil {
		facts, err = h.factsFor(ctx, math.MaxUint64)
	}

	if err == nil {
		p.plan = hostplan.Make(to, facts)
		p.changed = hostplan.Changed(hostplan.Make(from, facts), p.plan)
		p.checkEach(ctx)
		err = p.checkContainerd(ctx)
	}

	if err != nil {
		p.refuse(hostplan.Name{}, "", "%v", err)
	}

	return p.Preview
}

// finding places a message at a setting, or else at prepareHost.
func (p *preview) finding(name hostplan.Name, hint, format string, args ...any) kubelet.Finding {
	keys := p.plan.Keys[name]
	if keys == nil {
		keys = hostplan.SwitchKeys()
	}

	return kubelet.Finding{Code: "host-setting", Path: keys, Message: fmt.Sprintf(format, args...), Hint: hint}
}

func (p *preview) refuse(name hostplan.Name, hint, format string, args ...any) {
	p.Findings = append(p.Findings, p.finding(name, hint, format, args...))
}

func (p *preview) checkEach(ctx context.Context) {
	for _, name := range p.changed {
		switch s := p.plan.Settings[name]; {
		case s.Kind == "":
			p.checkRemoval(name)
		case s.Optional:
		case s.Kind == hostplan.Module:
			p.checkModule(ctx, s)
		case s.Kind == hostplan.Param:
			p.checkParam(s)
		case s.Kind == hostplan.File:
			p.checkFile(s)
		}
	}
}

func (p *preview) checkRemoval(name hostplan.Name) {
	if earlier := p.record.Params[name.ID]; (name.ID == hostplan.IPv4Forwarding || name.ID == hostplan.IPv6Forwarding) && shown(earlier.Value) == "0" && !p.config.Host.PrepareHost {
		p.Harms = append(p.Harms, p.finding(name, "keep prepareHost", "%s would go back to 0, and pods could not reach other hosts", name.ID))
	}
}

func (p *preview) checkModule(ctx context.Context, s hostplan.Setting) {
	if p.isLoaded(s.ID) {
		return
	} else if p.InContainer() {
		p.refuse(s.Name, "load it on the machine that the container runs on", "%v", errSharedKernel)
	} else if _, err := p.Run(ctx, "modprobe", "--dry-run", s.ID); err != nil {
		p.refuse(s.Name, "check its name, or install the package that has it", "the module %s cannot be loaded: %v", s.ID, err)
	}
}

func (p *preview) checkParam(s hostplan.Setting) {
	// A module that this change loads may bring the parameter. If not, the change is rolled back.
	ofDefaultModule := regexp.MustCompile(`^net\.(bridge|netfilter)\.|nf_conntrack|^/sys/module/overlay/`).MatchString(s.ID)
	loadsModule := slices.ContainsFunc(p.changed, func(name hostplan.Name) bool {
		module := p.plan.Settings[name]

		return module.Kind == hostplan.Module && !p.isLoaded(name.ID) && (!module.Optional || ofDefaultModule)
	})

	switch info, err := os.Stat(p.paramFile(s.ID)); {
	case errors.Is(err, fs.ErrNotExist) && loadsModule:
	case errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir():
		p.refuse(s.Name, "check its name, or add the module that provides it to machine.kernel.modules", "this kernel has no %s", s.ID)
	case err != nil:
		p.refuse(s.Name, "check its name", "%v", err)
	case satisfies(s, p.readParam(s.ID)):
	case p.readParam(s.ID) == nil && !s.Irreversible():
		p.refuse(s.Name, "remove it", "%s cannot be read, so it could not be restored", s.ID)
	case info.Mode()&0o200 == 0 || !isWritable(p.paramFile(s.ID)):
		p.refuse(s.Name, "remove it; if this host is a container, set it on the machine that it runs on", "%s is read-only on this host", s.ID)
	}
}

func (p *preview) checkFile(s hostplan.Setting) {
	// The nearest directory that exists decides where the file ends up.
	dir := filepath.Dir(s.ID)
	for !p.exists(dir) && dir != "/" {
		dir = filepath.Dir(dir)
	}

	resolved, err := filepath.EvalSymlinks(p.Root + dir)
	_, readErr := p.readFile(s.ID)

	switch target := filepath.Join(strings.TrimPrefix(resolved, p.Root), strings.TrimPrefix(s.ID, dir)); {
	case err != nil || readErr != nil:
		p.refuse(s.Name, "use another path, or move that away", "%v", cmp.Or(err, readErr))
	case hostplan.Reserved(s.ID) == "" && hostplan.Reserved(target) != "":
		p.refuse(s.Name, hostplan.Reserved(target), "through a link, %s is %s, which Keelson does not write", s.ID, target)
	case !isWritable(p.Root + dir):
		p.refuse(s.Name, "use another path", "%s is read-only on this host", dir)
	}
}
