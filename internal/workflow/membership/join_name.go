package membership

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
)

// keepName makes the name that the node has joined with the requested one, and refuses any other.
func (j *joiner) keepName(joined string) error {
	if j.NodeName != "" && j.NodeName != joined {
		return fmt.Errorf("this host has joined as the Node %s; leave out --node-name, or to join as %s, run `keelson reset` first", joined, j.NodeName)
	}

	j.NodeName = joined

	return nil
}

// keepRegisteredName is for a node that has lost its certificate: only its Node shows that it has joined.
func (j *joiner) keepRegisteredName(ctx context.Context, client bootstrap.Client) error {
	last, err := j.Supervisor.LastLaunch()
	if last == nil || !last.Registers() {
		return err
	}

	node, err := j.readNode(ctx, client, last.Nodename())
	if node != nil && node.Status.NodeInfo.MachineID == j.hostID(machineIDFile) {
		return j.keepName(last.Nodename())
	}

	return err
}

// needsFQDN reports whether the name may have a domain, which kubeadm keeps. A host that has no usable
// hostname yet may still get one with a domain.
func (j *joiner) needsFQDN(c *machineconfig.Config) (bool, error) {
	facts, err := j.Host.Hostname()
	short, _ := plan.Nodename(c, facts)

	return short.Nodename == "" || strings.Contains(plan.NameFrom(cmp.Or(c.Node.Hostname, facts.Hostname), true), "."), err
}

// checkName refuses a name other than the requested one, and one that another Ready host is using:
// both kubelets would write to the same Node.
func (j *joiner) checkName(ctx context.Context, client bootstrap.Client, files configdir.Files) error {
	loaded, err := files.Load()
	if err != nil {
		return err
	}

	planned, err := j.plan(ctx, loaded, config.Pin{})
	next, complete := launch.Launch{Spec: planned.Spec}, err == nil && planned.Problems.Err() == nil && len(planned.Unmet) == 0

	switch name := next.Nodename(); {
	case !next.Registers():
		return errors.New("a patch sets skipNodeRegistration, so the node would never join; remove that setting")
	case j.NodeName != "" && name != "" && name != j.NodeName:
		return fmt.Errorf("a patch names the node %s instead of %s; remove its hostname, registerWithFQDN or hostname-override", name, j.NodeName)
	case !complete:
		return nil // the apply loop decides, because it knows the kubelet's version
	}

	j.Nodename = next.Nodename()

	node, err := j.readNode(ctx, client, j.Nodename)
	if node != nil && isReady(node) && !j.isThisHost(node.Status.NodeInfo) {
		return fmt.Errorf("another host is Ready as the Node %[1]s; join with a different --node-name, or if the other host is gone, run `kubectl delete node %[1]s`", j.Nodename)
	}

	return err
}

func (j *joiner) readNode(ctx context.Context, client bootstrap.Client, name string) (node *corev1.Node, _ error) {
	err := j.retry(ctx, func() (err error) {
		node, err = findNode(ctx, client, name)

		return err
	})

	return node, err
}

const machineIDFile, bootIDFile = "/etc/machine-id", "/proc/sys/kernel/random/boot_id"

// isThisHost compares both IDs, because cloned machines share a machine ID and containers share a boot ID.
func (j *joiner) isThisHost(info corev1.NodeSystemInfo) bool {
	return info.MachineID == j.hostID(machineIDFile) && info.BootID == j.hostID(bootIDFile)
}

// hostID returns "" for a file that cannot be read, as the kubelet reports it.
func (j *joiner) hostID(file string) string {
	id, _ := os.ReadFile(j.Root + file)

	return string(bytes.TrimSpace(id))
}
