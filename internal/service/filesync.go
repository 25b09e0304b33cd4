package service

import (
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/service/files"
)

// verification records that files were correct for a launch. While it holds they are not read
// again, because parsing and verifying them would be most of an idle agent's work.
type verification struct {
	launch *launch.Launch
	stamp  files.Stamp
	at     time.Time
}

// holds has a time limit for what a stamp does not show, such as a certificate nearing its expiry.
func (v verification) holds(now files.Stamp) bool {
	return time.Since(v.at) < time.Minute && v.stamp.Equal(now)
}

// fileSyncer keeps the kubelet's files in line with a launch.
type fileSyncer struct {
	tree     files.Tree
	verified verification
	// cached is valid for verified.launch.
	cached files.Credentials
}

// expireCache must be called at the start of each Sync.
func (f *fileSyncer) expireCache() {
	if l := f.verified.launch; l != nil && !f.verified.holds(f.tree.Stamp(l)) {
		f.verified = verification{}
	}
}

// prepare readies the host for a start. While the node is paused it leaves the files to the
// operator, but still sets the sysctls, which a reboot resets.
func (f *fileSyncer) prepare(p *pass, l *launch.Launch, paused bool, lastFailure string) (err error) {
	var changes files.Changes

	if paused {
		changes, err = f.tree.SetSysctls(l)
	} else {
		changes, err = f.tree.Prepare(l, lastFailure, time.Now())
	}

	f.verified = verification{}

	logChanges(p, changes)

	return err
}

// sync repairs the files under a running kubelet. If that requires a restart, it returns the reason.
func (f *fileSyncer) sync(p *pass, l *launch.Launch) (restart string, err error) {
	if f.verified.launch == l {
		return "", nil
	}

	// The stamp is taken first, so that an edit during the sync invalidates it.
	f.verified, f.cached = verification{l, f.tree.Stamp(l), time.Now()}, f.tree.Credentials(l)

	changes, err := f.tree.Sync(l, time.Now())
	if err != nil || len(changes.Done) > 0 {
		f.verified = verification{}
	}

	logChanges(p, changes)

	return changes.Restart, err
}

func (f *fileSyncer) credentials(l *launch.Launch) files.Credentials {
	if f.verified.launch == l {
		return f.cached
	}

	return f.tree.Credentials(l)
}

func logChanges(p *pass, changes files.Changes) {
	for _, done := range changes.Done {
		p.logger.Info(done)
	}
}
