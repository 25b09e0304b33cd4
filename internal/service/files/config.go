package files

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Edited reports whether the config files on disk differ from the launch's.
func (t Tree) Edited(l *launch.Launch) bool {
	differs := func(name string, document k8s.Document) bool {
		wanted, _ := render(document)

		return document != "" && !bytes.Equal(t.read(name), wanted)
	}

	return differs(kubelet.ConfigPath, l.Spec.Config) || differs(kubelet.CredentialProviderConfigPath, l.Spec.CredentialProviderConfig)
}

func render(document k8s.Document) ([]byte, error) {
	text, err := yaml.Dump(document, yaml.WithLineWidth(-1))

	return append([]byte("# Keelson writes this file, and undoes edits to it. Change the machine config instead.\n"), text...), err
}

// syncDocument writes a document as YAML, or removes the file if the document is empty.
func (u *update) syncDocument(name string, document k8s.Document) error {
	if document == "" {
		return fsutil.Remove(u.tree.path(name))
	}

	text, err := render(document)
	if err == nil {
		_, err = u.write(name, text, 0o600)
	}

	return err
}

// podPrefix marks the static pods that the agent owns, and may remove.
const podPrefix = "keelson_"

func podFile(l *launch.Launch, id string) string {
	return filepath.Join(l.Settings.StaticPodPath, podPrefix+id+".json")
}

func (u *update) syncPods() (errs error) {
	var wanted []string

	if dir := u.launch.Settings.StaticPodPath; dir != "" {
		// The kubelet can only watch a directory that exists.
		errs = fsutil.MkdirAll(u.tree.path(dir), 0o755)

		for id, pod := range u.launch.Pods {
			_, err := u.write(podFile(u.launch, id), []byte(pod), 0o600)
			wanted, errs = append(wanted, podFile(u.launch, id)), errors.Join(errs, err)
		}
	}

	return errors.Join(errs, u.removePodsExcept(wanted...))
}

func (u *update) removePodsExcept(wanted ...string) (errs error) {
	for _, dir := range []string{kubelet.ManifestsDir, kubelet.PrivateManifestsDir} {
		entries, _ := os.ReadDir(u.tree.path(dir))

		for _, entry := range entries {
			if name := filepath.Join(dir, entry.Name()); strings.HasPrefix(entry.Name(), podPrefix) && filepath.Ext(name) == ".json" && !slices.Contains(wanted, name) {
				errs = errors.Join(errs, fsutil.Remove(u.tree.path(name)))
				u.logf("removed %s", name)
			}
		}
	}

	return errs
}
