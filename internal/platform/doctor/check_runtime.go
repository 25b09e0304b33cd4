package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/platform/cri"
)

type runtimeFacts struct {
	cri.Info

	socketErr, criErr error
}

// queryRuntime dials the socket first, because gRPC does not say why it cannot connect.
func queryRuntime(ctx context.Context, endpoint string) runtimeFacts {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(endpoint, "unix://"))
	if err != nil {
		return runtimeFacts{socketErr: err}
	}

	_ = conn.Close()
	info, err := cri.Inspect(ctx, endpoint)

	return runtimeFacts{Info: info, criErr: err}
}

// skipIfUnavailable is for checks that need the runtime's response. It returns nil if there is one.
func (r runtimeFacts) skipIfUnavailable() findings {
	switch {
	case errors.Is(r.socketErr, fs.ErrPermission):
		return skipped("only root can query the container runtime").fix(runAsRoot)
	case r.socketErr != nil || r.criErr != nil:
		return skipped("the container runtime does not answer")
	default:
		return nil
	}
}

func checkRuntimeSocket(c *checker) findings {
	switch runtime := c.runtime(); {
	case runtime.socketErr == nil:
		return ok("%s accepts connections", c.RuntimeEndpoint())
	case errors.Is(runtime.socketErr, fs.ErrPermission):
		return runtime.skipIfUnavailable()
	default:
		return failed("nothing listens on %s: %v", c.RuntimeEndpoint(), rootCause(runtime.socketErr)).
			fix("install containerd and run `systemctl enable --now containerd`, or set HostConfig.runtimeEndpoint")
	}
}

func checkCRI(c *checker) findings {
	const fix = "see `journalctl -u containerd`, correct /etc/containerd/config.toml and restart containerd"

	switch runtime := c.runtime(); {
	case runtime.socketErr != nil:
		return runtime.skipIfUnavailable()
	case errors.Is(runtime.criErr, context.DeadlineExceeded):
		return timedOut("%v", runtime.criErr).fix("look for a lack of CPU or a slow disk, and see `journalctl -u containerd`")
	case runtime.criErr != nil:
		return failed("%v", runtime.criErr).fix(fix)
	case runtime.RuntimeFault != "":
		return failed("the runtime is not ready: %s", runtime.RuntimeFault).fix(fix)
	default:
		return ok("the runtime serves the CRI, and is ready")
	}
}

func checkCRINetwork(c *checker) findings {
	runtime := c.runtime()
	if skip := runtime.skipIfUnavailable(); skip != nil {
		return skip
	} else if runtime.NetworkFault != "" {
		return networkNotReady(c, "the pod network is not ready: "+runtime.NetworkFault)
	}

	return ok("the runtime reports that the pod network is ready")
}

// networkNotReady is only a warning until the node has joined, because a pod usually installs the plugin.
func networkNotReady(c *checker, message string) findings {
	if c.Registers() && c.service.PID != 0 {
		return failed("%s", message).fix("install a network plugin in the cluster, or find out why its pod on this node is not running")
	}

	return warning("%s", message).fix("install a network plugin, unless the cluster deploys one after the node joins")
}

// rootCause drops the wrapping errors, which repeat the address and add a source port that differs at each attempt.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}

	return err
}

func checkCNI(c *checker) findings {
	runtime := c.runtime()
	if skip := runtime.skipIfUnavailable(); skip != nil {
		return skip
	} else if runtime.CNI.ConfDir == "" {
		return skipped("the runtime does not report its CNI directories")
	}

	entries, err := os.ReadDir(c.host.root + runtime.CNI.ConfDir)
	if err != nil && !isNotExist(err) {
		return unknown(err)
	}

	// The runtime uses the first config by name.
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(entry.Name())) {
			return checkCNIConfig(c.host, runtime.CNI, path.Join(runtime.CNI.ConfDir, entry.Name()))
		}
	}

	return networkNotReady(c, "there is no network config in "+runtime.CNI.ConfDir)
}

func checkCNIConfig(h hostFS, cni cri.CNI, name string) findings {
	text, err := h.read(name)
	if err != nil {
		return unknown(err)
	}

	var config cniConfig
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return failed("%s is not a valid network config: %v", name, err).fix("correct or remove the file")
	}

	missing := config.plugins()
	if !cni.UseInternalLoopback {
		missing = append(missing, "loopback")
	}

	for _, dir := range cni.BinDirs {
		if _, err := os.ReadDir(h.root + dir); errors.Is(err, fs.ErrPermission) {
			return unknown(err)
		}

		missing = slices.DeleteFunc(missing, func(plugin string) bool {
			file, err := h.stat(path.Join(dir, plugin))

			return err == nil && isExecutable(file)
		})
	}

	if len(missing) == 0 {
		return ok("the plugins for %s are installed", name)
	}

	slices.Sort(missing)

	return failed("%s needs %s, not found in %s", name, strings.Join(slices.Compact(missing), ", "), strings.Join(cni.BinDirs, ":")).
		fix("install the CNI plugins there, or point bin_dir in containerd's config at them")
}

// cniConfig is one plugin's config, or a list of them.
type cniConfig struct {
	Type    string
	IPAM    struct{ Type string }
	Plugins []cniConfig
}

func (c cniConfig) plugins() []string {
	names := []string{c.Type, c.IPAM.Type}
	for _, plugin := range c.Plugins {
		names = append(names, plugin.plugins()...)
	}

	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
