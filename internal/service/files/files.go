// Package files keeps the kubelet's files on the host: its config, its identity, its serving
// certificate, static pods and checkpoints, and the kernel's tunables.
package files

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Tree is the host's file system. Root is empty but in tests.
type Tree struct{ Root string }

func (t Tree) path(name string) string { return filepath.Join(t.Root, name) }

// Changes is what a call did.
type Changes struct {
	// Done lists it for the log.
	Done []string
	// Restart, if set, says why a kubelet that is running has to restart for it to take effect.
	Restart string
}

func (c *Changes) did(format string, args ...any) {
	c.Done = append(c.Done, fmt.Sprintf(format, args...))
}

// Sync brings the files that can change under a running kubelet in line with a launch.
// It writes nothing when they already are.
func (t Tree) Sync(l *launch.Launch, now time.Time) (Changes, error) {
	var changes Changes

	err := errors.Join(t.syncEssentials(&changes, l, now), t.syncRest(&changes, l, now))

	return changes, err
}

// Probe fails if a launch's files could not be written now.
func (t Tree) Probe(l *launch.Launch) error {
	return fsutil.Probe(fsutil.Private{}, t.path(filepath.Dir(kubelet.ConfigPath)), len(l.Spec.Config))
}

// Prepare does what needs the kubelet to be stopped, and then syncs. lastError is what the last run died of.
func (t Tree) Prepare(l *launch.Launch, lastError string, now time.Time) (Changes, error) {
	var changes Changes

	err := errors.Join(t.switchIdentity(&changes, l, now), t.fitCheckpoints(&changes, l, lastError), t.setTunables(&changes, l))
	if err == nil {
		err = t.syncEssentials(&changes, l, now)
		_ = t.syncRest(&changes, l, now) // a kubelet can start without these, and the next Sync reports them
	}

	return changes, err
}

func (t Tree) syncEssentials(changes *Changes, l *launch.Launch, now time.Time) error {
	return errors.Join(
		t.syncDocument(changes, kubelet.ConfigPath, l.Spec.Config),
		t.syncDocument(changes, kubelet.CredentialProviderConfigPath, l.Spec.CredentialProviderConfig),
		t.syncCluster(changes, l, now),
	)
}

func (t Tree) syncRest(changes *Changes, l *launch.Launch, now time.Time) error {
	return errors.Join(t.syncPods(changes, l), t.syncServingCertificate(changes, l, now), t.noteAuthorities(l))
}

// Edited reports whether a kubelet that started now would read other settings than the launch's.
func (t Tree) Edited(l *launch.Launch) bool {
	for name, document := range map[string]k8s.Document{kubelet.ConfigPath: l.Spec.Config, kubelet.CredentialProviderConfigPath: l.Spec.CredentialProviderConfig} {
		found, _ := os.ReadFile(t.path(name))
		if wanted, _ := render(document); document != "" && !bytes.Equal(found, wanted) {
			return true
		}
	}

	return false
}

func render(document k8s.Document) ([]byte, error) {
	text, err := yaml.Dump(document, yaml.WithLineWidth(-1))

	return append([]byte("# Keelson writes this file, and undoes edits to it. Change the machine config instead.\n"), text...), err
}

func (t Tree) write(changes *Changes, name string, data []byte, mode fs.FileMode) (bool, error) {
	wrote, err := fsutil.WriteFile(t.path(name), data, mode)
	if wrote && err == nil {
		changes.did("wrote %s", name)
	}

	return wrote && err == nil, err
}

// syncDocument writes a document as YAML, or removes the file if there is none.
func (t Tree) syncDocument(changes *Changes, name string, document k8s.Document) error {
	if document == "" {
		return fsutil.Remove(t.path(name))
	}

	text, err := render(document)
	if err == nil {
		_, err = t.write(changes, name, text, 0o600)
	}

	return err
}

// podPrefix marks the static pods that are the agent's to remove.
const podPrefix = "keelson_"

func podFile(l *launch.Launch, id string) string {
	return filepath.Join(l.Settings.StaticPodPath, podPrefix+id+".json")
}

func (t Tree) syncPods(changes *Changes, l *launch.Launch) error {
	dir := l.Settings.StaticPodPath
	wanted := map[string]bool{}

	var errs error

	if dir != "" {
		// The kubelet can only watch a directory that exists.
		errs = fsutil.MkdirAll(t.path(dir), 0o755)

		for id, pod := range l.Pods {
			name := podFile(l, id)
			_, err := t.write(changes, name, []byte(pod), 0o600)
			wanted[name], errs = true, errors.Join(errs, err)
		}
	}

	for _, dir := range []string{kubelet.ManifestsDir, kubelet.PrivateManifestsDir} {
		entries, _ := os.ReadDir(t.path(dir))

		for _, entry := range entries {
			if name := filepath.Join(dir, entry.Name()); strings.HasPrefix(entry.Name(), podPrefix) && filepath.Ext(name) == ".json" && !wanted[name] {
				errs = errors.Join(errs, fsutil.Remove(t.path(name)))

				changes.did("removed %s", name)
			}
		}
	}

	return errs
}
