package files

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/statedir"
)

// Repair describes a damaged file that was set aside.
type Repair struct{ File, Message string }

func (c *Changes) repaired(name, consequence string) {
	c.Repairs = append(c.Repairs, Repair{name, statedir.Damaged(name, consequence)})
}

func (u *update) setAside(name, consequence string) error {
	err := u.tree.rename(name, name+statedir.AsideSuffix)
	if err == nil {
		u.repaired(name, consequence)
	}

	return err
}

// setAsideDamagedState moves away the state files that the kubelet would exit on at every start. A bad
// checksum is known only from its last error.
//
// The kubelet starts despite a damaged device plugin checkpoint or image pull record, so those stay.
// Without its pull record, an image would count as preloaded, and any pod could use it without credentials.
func (u *update) setAsideDamagedState(lastFailure string) (errs error) {
	const (
		pinning = "running pods keep their old pinning until they are replaced, so consider a drain"
		resizes = "the kubelet takes the resources of running pods from their specs, so check pods that were being resized"
	)

	consequences := map[string]string{
		"cpu_manager_state": pinning, "memory_manager_state": pinning,
		"allocated_pods_state": resizes, "actuated_pods_state": resizes, "pod_status_manager_state": resizes,
		"dra_manager_state": "the kubelet may not release the devices of running pods that have resource claims, so consider a drain",
	}

	// Each pod has its own file, so these are searched only when the kubelet has complained.
	if strings.Contains(lastFailure, "pod mappings") {
		root := u.tree.path(u.launch.RootDir())
		found, _ := filepath.Glob(filepath.Join(root, "pods/*/userns"))

		for _, name := range found {
			consequences[strings.TrimPrefix(name, root)] = "another pod may get the same host user IDs, so replace the pod that has this UID"
		}
	}

	for file, consequence := range consequences {
		name := filepath.Join(u.launch.RootDir(), file)
		refused := strings.Contains(lastFailure, file) && strings.Contains(lastFailure, "checkpoint is corrupted")

		if text, err := os.ReadFile(u.tree.path(name)); err == nil && (refused || !json.Valid(text)) {
			errs = errors.Join(errs, u.setAside(name, consequence))
		}
	}

	return errs
}

// setAsideDamagedCertificates covers the two that the kubelet requests from the cluster. Each is a link
// to a file with a certificate and its key. Without the link, the kubelet requests a new one.
func (u *update) setAsideDamagedCertificates() (errs error) {
	for link, consequence := range map[string]string{
		clientCertificate:        "the kubelet uses its previous client certificate if that is still valid, and otherwise joins again with cluster.token",
		signedServingCertificate: "the kubelet requests a new serving certificate, which has to be approved",
	} {
		if text, err := os.ReadFile(u.tree.path(link)); err != nil || isKeyPair(text) {
			continue
		}

		name := link
		if target, err := os.Readlink(u.tree.path(link)); err == nil && filepath.IsAbs(target) {
			name = target
		} else if err == nil {
			name = filepath.Join(filepath.Dir(link), target)
		}

		errs = errors.Join(errs, u.setAside(name, consequence), fsutil.Remove(u.tree.path(link)))
	}

	return errs
}

func isKeyPair(pem []byte) bool {
	_, err := tls.X509KeyPair(pem, pem)

	return err == nil
}
