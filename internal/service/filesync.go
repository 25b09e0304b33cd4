package service

import (
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// verification records that files were correct for a launch. While it holds they are not read
// again, because parsing and verifying them would be most of an idle agent's work.
type verification struct {
	launch *launch.Launch
	at     time.Time
	// stats has the metadata of each path, or nil if it did not exist.
	stats map[string]fs.FileInfo
}

func newVerification(l *launch.Launch, paths ...string) verification {
	v := verification{l, time.Now(), map[string]fs.FileInfo{}}
	for _, path := range paths {
		v.stats[path], _ = os.Stat(path)
	}

	return v
}

// holds has a time limit for what the metadata does not show, such as a certificate nearing its expiry.
func (v verification) holds() bool {
	for path, before := range v.stats {
		if now, _ := os.Stat(path); fsutil.Modified(before, now) {
			return false
		}
	}

	return time.Since(v.at) < time.Minute
}

// fileSyncer keeps the kubelet's files in line with a launch.
type fileSyncer struct {
	tree     files.Tree
	repairs  statedir.Repairs
	timeline *eventlog.Log
	// synced is the launch whose files were last written.
	synced   *launch.Launch
	verified verification
	// cached is valid for verified.launch.
	cached files.Credentials
}

// expireCache must be called at the start of each Sync.
func (f *fileSyncer) expireCache() {
	if !f.verified.holds() {
		f.verified = verification{}
	}
}

// prepare readies the host for a start. While the node is paused it leaves the files to the
// operator, but still sets the sysctls, which a reboot resets.
func (f *fileSyncer) prepare(step *reconcile.Step, l *launch.Launch, paused bool, lastFailure string) error {
	f.verified = verification{}

	changes, err := f.tree.SetSysctls(l)
	f.report(step, changes)

	if err == nil && !paused {
		changes, err = f.tree.Prepare(l, lastFailure, time.Now())
		f.report(step, changes)
	}

	return err
}

// sync repairs the files under a running kubelet. If that requires a restart, it returns the reason.
func (f *fileSyncer) sync(step *reconcile.Step, l *launch.Launch) (restart string, err error) {
	if f.verified.launch == l {
		return "", nil
	}

	// The metadata is read first, so that an edit during the sync invalidates it.
	f.verified, f.cached = newVerification(l, f.tree.Paths(l)...), f.tree.Credentials(l)

	changes, err := f.tree.Sync(l, time.Now())
	if err != nil || len(changes.Done) > 0 {
		f.verified = verification{}
	}

	// With the same launch, no change of the config accounts for a write.
	if f.synced == l && len(changes.Done) > 0 && err == nil {
		f.timeline.Record(eventlog.Event{Reason: eventlog.FileRewritten, Message: "the kubelet's files were edited, missing or out of date: " + strings.Join(changes.Done, "; ")})
	}

	f.synced = l
	f.report(step, changes)

	return changes.Restart, err
}

func (f *fileSyncer) credentials(l *launch.Launch) files.Credentials {
	if f.verified.launch == l {
		return f.cached
	}

	return f.tree.Credentials(l)
}

func (f *fileSyncer) report(step *reconcile.Step, changes files.Changes) {
	for _, done := range changes.Done {
		step.Logger.Info(done)
	}

	for _, repair := range changes.Repairs {
		if err := f.repairs.Record(repair.File, repair.Message); err != nil {
			step.Logger.Warn(repair.Message)
			f.timeline.Record(eventlog.Event{Severity: eventlog.Warning, Reason: eventlog.FileRepaired, Message: repair.Message})
		}
	}
}
