// Package launch describes all that one run of the kubelet needs.
package launch

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Launch is a spec with its secrets and static pods, all of one revision. Make one with New.
type Launch struct {
	Spec    k8s.KubeletSpecSpec
	Secrets k8s.KubeletSecretsSpec
	// Pods holds the static pods by ID.
	Pods map[string]k8s.Document

	// Settings are those in force, flags included.
	Settings *v1beta1.KubeletConfiguration `json:"-"`
	// Digest changes exactly when a running kubelet would have to restart.
	Digest string `json:"-"`
}

// New works out the settings and the digest.
func New(spec k8s.KubeletSpecSpec, secrets k8s.KubeletSecretsSpec, pods map[string]k8s.Document) (*Launch, error) {
	settings, err := kubelet.Effective(spec)
	if err != nil {
		return nil, err
	}

	l := &Launch{Spec: spec, Secrets: secrets, Pods: pods, Settings: settings}
	l.Digest = l.digest()

	return l, l.mergeDefaultThresholds()
}

// digest leaves out the token, which a joined kubelet never reads, and the static pods, which it
// watches. It lists its parts by hand: a field added to a resource must not restart every kubelet
// on the day that the agent is upgraded.
func (l *Launch) digest() string {
	essence := kubelet.Essence(l.Spec)
	parts := []string{essence.Binary, essence.PinnedImage, string(essence.Config), string(essence.CredentialProviderConfig), l.Secrets.CA}

	if l.Registers() {
		parts = append(parts, l.Secrets.Endpoint)
	}

	if essence.PinnedImage != "" {
		mounts, _ := json.Marshal(essence.ExtraMounts) // plain strings and numbers
		parts = append(parts, string(mounts))
	}

	sum := sha256.Sum256([]byte(strings.Join(append(parts, essence.Args...), "\x00")))

	return hex.EncodeToString(sum[:16])
}

// Flag returns the value in force of a flag that has no config field, or "".
func (l *Launch) Flag(name string) string {
	for _, arg := range slices.Backward(l.Spec.Args) {
		if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			return value
		}
	}

	return ""
}

// HasFlag reports whether a flag is given, even if it is empty.
func (l *Launch) HasFlag(name string) bool {
	return slices.ContainsFunc(l.Spec.Args, func(arg string) bool { return strings.HasPrefix(arg, "--"+name+"=") })
}

// Key is where the machine config sets something: in the flag if that is given or there is no field, else in the field.
func (l *Launch) Key(flag string, field ...string) []string {
	if l.HasFlag(flag) || len(field) == 0 {
		return []string{"machine", "kubelet", "extraArgs", flag}
	}

	return append([]string{"machine", "kubelet", "extraConfig"}, field...)
}

// Registers is false for a kubelet that runs with no cluster.
func (l *Launch) Registers() bool { return l.Flag("kubeconfig") != "" }

// Nodename is the name that the kubelet will go by.
func (l *Launch) Nodename() string {
	return strings.ToLower(strings.TrimSpace(l.Flag("hostname-override")))
}

// NodeIPs are the addresses that it will report.
func (l *Launch) NodeIPs() []netip.Addr {
	var addresses []netip.Addr

	for text := range strings.SplitSeq(l.Flag("node-ip"), ",") {
		if address, err := netip.ParseAddr(strings.TrimSpace(text)); err == nil && !address.IsUnspecified() {
			addresses = append(addresses, address.Unmap())
		}
	}

	return addresses
}

// RootDir is where it keeps its state.
func (l *Launch) RootDir() string { return path.Clean(cmp.Or(l.Flag("root-dir"), "/var/lib/kubelet")) }

// RuntimeEndpoint is the container runtime's socket, as a unix:// URL.
func (l *Launch) RuntimeEndpoint() string {
	return cmp.Or(l.Flag("container-runtime-endpoint"), l.Settings.ContainerRuntimeEndpoint)
}

// Listeners are the addresses that the kubelet binds.
func (l *Launch) Listeners() []string {
	var addresses []string

	for _, port := range []int32{l.Settings.Port, l.Settings.ReadOnlyPort} {
		if port != 0 {
			addresses = append(addresses, net.JoinHostPort(l.Settings.Address, strconv.Itoa(int(port))))
		}
	}

	if health := l.HealthAddress(); health != "" {
		addresses = append(addresses, health)
	}

	return addresses
}

// HealthAddress is where to ask for the kubelet's health, or "" if it is set not to answer.
func (l *Launch) HealthAddress() string {
	port := 10248
	if l.Settings.HealthzPort != nil {
		port = int(*l.Settings.HealthzPort)
	}

	if port == 0 {
		return ""
	}

	// The kubelet listens on both families for either wildcard, and not every host has ::1.
	host := l.Settings.HealthzBindAddress
	if address, err := netip.ParseAddr(host); host == "" || err == nil && address.IsUnspecified() {
		host = "127.0.0.1"
	}

	return net.JoinHostPort(host, strconv.Itoa(port))
}
