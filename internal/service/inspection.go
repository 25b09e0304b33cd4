package service

import (
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/service/files"
)

// inspectionLasts bounds the wait for what a stamp does not show, such as a certificate's growing old.
const inspectionLasts = time.Minute

// inspection is the last reading of the files, if it found them in order. While it holds they are
// not read again: parsing and verifying them would be most of what an idle agent does.
type inspection struct {
	launch      *launch.Launch
	stamp       files.Stamp
	at          time.Time
	credentials files.Credentials
	// stored is set once the state directory has been seen to hold the launch.
	stored bool
}

// reviewInspection drops one that no longer holds. Each step begins with it.
func (s *Supervisor) reviewInspection() {
	if i := s.inspected; i.launch != nil && (time.Since(i.at) >= inspectionLasts || !i.stamp.Equal(s.Files.Stamp(i.launch))) {
		s.inspected = inspection{}
	}
}

// sync is Files.Sync, unless that is known to have nothing to do.
func (s *Supervisor) sync(l *launch.Launch) (files.Changes, error) {
	if s.inspected.launch == l {
		return files.Changes{}, nil
	}

	// The stamp comes first, so that it is outdated by whatever happens during the reading.
	found := inspection{launch: l, stamp: s.Files.Stamp(l), at: time.Now(), credentials: s.Files.Credentials(l)}

	changes, err := s.Files.Sync(l, found.at)
	if s.inspected = (inspection{}); err == nil && len(changes.Done) == 0 {
		s.inspected = found
	}

	return changes, err
}

func (s *Supervisor) credentials(l *launch.Launch) files.Credentials {
	if s.inspected.launch == l {
		return s.inspected.credentials
	}

	return s.Files.Credentials(l)
}
