package membership

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/internal/platform/systemd"
	"github.com/keelson-project/keelson/internal/workflow/membership/draft"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// running is the kubelet of kubelet.service, as its process and its files show it.
type running struct {
	draft.Node

	pid      int
	endpoint string
	ca       bootstrap.Authorities
	// credential is its client certificate and key, in PEM.
	credential []byte
	pair       tls.Certificate
	warnings   []string
}

func (r *running) proc(name string) string { return fmt.Sprintf("/proc/%d/%s", r.pid, name) }

func inspect(ctx context.Context) (*running, error) {
	pid, err := systemd.PID(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w; only a kubelet that systemd runs can be adopted", err)
	} else if pid == 0 {
		return nil, fmt.Errorf("%s is not running; start it, or join this host anew with `keelson join`", systemd.Kubelet)
	}

	r := &running{pid: pid}

	for _, read := range []func(context.Context) error{r.readProcess, r.readSettings, r.readAccess} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}

	return r, nil
}

func (r *running) readProcess(ctx context.Context) error {
	line, lineErr := os.ReadFile(r.proc("cmdline"))
	binary, linkErr := os.Readlink(r.proc("exe"))
	args := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")

	switch err := cmp.Or(lineErr, linkErr); {
	case err != nil:
		return fmt.Errorf("%w; make sure that %s stays up", err, systemd.Kubelet)
	case !strings.HasPrefix(filepath.Base(args[0]), "kubelet"):
		return fmt.Errorf("%s runs %s rather than a kubelet; have it exec the kubelet itself", systemd.Kubelet, binary)
	case strings.HasSuffix(binary, " (deleted)"):
		return fmt.Errorf("the kubelet's binary has been replaced since it started; run `systemctl restart %s` first", systemd.Kubelet)
	}

	// A link is what the package manager will point at the next version.
	if target, _ := filepath.EvalSymlinks(args[0]); target == binary && filepath.IsAbs(args[0]) {
		binary = args[0]
	}

	version, err := vet.Version(ctx, binary)
	if err != nil {
		return fmt.Errorf("%s does not work as a kubelet: %w", binary, err)
	}

	r.Binary, r.Version, r.Flags = binary, version, draft.ReadFlags(args[1:])
	r.compareEnvironment()

	return nil
}

// compareEnvironment names no value, since a proxy's may hold a password.
func (r *running) compareEnvironment() {
	environment, _ := os.ReadFile(r.proc("environ"))

	for entry := range strings.SplitSeq(string(environment), "\x00") {
		if name, value, _ := strings.Cut(entry, "="); strings.HasSuffix(strings.ToUpper(name), "_PROXY") && value != os.Getenv(name) {
			r.warnings = append(r.warnings, fmt.Sprintf("%s sets %s, and the kubelet will have keelsond's instead; set it in keelsond's unit too", systemd.Kubelet, name))
		}
	}
}

// pathOf resolves a flag as the kubelet did.
func (r *running) pathOf(flag string) string {
	dir, _ := os.Readlink(r.proc("cwd"))

	return resolve(dir, r.Flags.Get(flag))
}

func resolve(dir, name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}

	return filepath.Join(dir, name)
}

func (r *running) readSettings(context.Context) error {
	names := []string{r.pathOf("config")}
	if names[0] == "" || r.pathOf("kubeconfig") == "" {
		return errors.New("the kubelet runs without --config or --kubeconfig, so kubeadm has not set it up; write a config for it, from `keelson init`")
	}

	// A kubelet that could not list them would not be running.
	_ = filepath.WalkDir(r.pathOf("config-dir"), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && filepath.Ext(name) == ".conf" {
			names = append(names, name)
		}

		return err
	})

	texts, err := r.readUnchanged(names)
	if err != nil {
		return err
	}

	fields, unknown, err := draft.ReadFields(texts...)
	if err != nil {
		return fmt.Errorf("read %s: %w; mend it, and restart %s", strings.Join(names, ", "), err, systemd.Kubelet)
	} else if len(unknown) > 0 {
		r.warnings = append(r.warnings, "left out of "+names[0]+", since no such field is known: "+strings.Join(unknown, ", "))
	}

	r.Fields = fields.Anchored(func(name string) string { return resolve(filepath.Dir(names[0]), name) })

	return nil
}

// readUnchanged refuses files that the kubelet has not read as they are: their settings have never met its pods.
func (r *running) readUnchanged(names []string) (texts []string, _ error) {
	started := startOf(r.proc("stat"))

	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("%w; put it back, and restart %s", err, systemd.Kubelet)
		}

		if info, err := os.Stat(name); err == nil && info.ModTime().After(started) && info.ModTime().Before(time.Now()) {
			return nil, fmt.Errorf("%s has changed since the kubelet read it; run `systemctl restart %s` first", name, systemd.Kubelet)
		}

		texts = append(texts, string(text))
	}

	return texts, nil
}

// startOf is a little after a process started, or the present if that cannot be told.
func startOf(statFile string) time.Time {
	const (
		startField = 19 // after the program's name
		tick       = 10 * time.Millisecond
		slack      = 100 * time.Millisecond
	)

	var ticks, uptime float64

	stat, _ := os.ReadFile(statFile)
	seconds, _ := os.ReadFile("/proc/uptime")
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))

	if len(fields) <= startField {
		return time.Now()
	} else if _, err := fmt.Sscan(fields[startField]+" "+string(seconds), &ticks, &uptime); err != nil {
		return time.Now()
	}

	return time.Now().Add(time.Duration(ticks)*tick - time.Duration(uptime*float64(time.Second)) + slack)
}

// kubeconfig holds each piece of PEM as a file's name or as base64, under two keys.
type kubeconfig struct {
	Clusters []struct{ Cluster map[string]any }
	Users    []struct{ User map[string]any }
}

func pemOf(section map[string]any, key, dir string) []byte {
	encoded, _ := section[key+"-data"].(string)
	text, _ := base64.StdEncoding.DecodeString(encoded)

	if name, _ := section[key].(string); encoded == "" {
		text, _ = os.ReadFile(resolve(dir, name))
	}

	return text
}

func (r *running) readAccess(context.Context) error {
	var file kubeconfig

	name := r.pathOf("kubeconfig")
	if text, _ := os.ReadFile(name); yaml.Unmarshal(text, &file) != nil || len(file.Clusters) != 1 || len(file.Users) != 1 {
		return fmt.Errorf("%s does not hold one cluster and one user; if the node has yet to join, use `keelson join`", name)
	}

	effective, err := r.Effective()
	if err != nil {
		return err
	}

	// Keelson has one bundle for both the API server and the kubelet's own clients.
	dir, cluster, user := filepath.Dir(name), file.Clusters[0].Cluster, file.Users[0].User
	clientCA, _ := os.ReadFile(effective.Authentication.X509.ClientCAFile)
	r.ca = bootstrap.ParseAuthorities(string(pemOf(cluster, "certificate-authority", dir)) + "\n" + string(clientCA))
	r.endpoint, _ = cluster["server"].(string)

	// A kubelet that rotates its certificate prefers the newest to the one in its kubeconfig.
	if r.credential, err = os.ReadFile(filepath.Join(cmp.Or(r.pathOf("cert-dir"), kubelet.CertDir), "kubelet-client-current.pem")); err != nil || !effective.RotateCertificates {
		if r.credential = pemOf(user, "client-certificate", dir); user["client-key"] == nil || user["client-key"] != user["client-certificate"] {
			r.credential = slices.Concat(r.credential, []byte("\n"), pemOf(user, "client-key", dir))
		}
	}

	return r.readIdentity(name)
}

func (r *running) readIdentity(source string) (err error) {
	if r.pair, err = tls.X509KeyPair(r.credential, r.credential); err != nil {
		return fmt.Errorf("%s leads to no client certificate with its key; join this host anew with `keelson join`", source)
	}

	name, isNode := strings.CutPrefix(r.pair.Leaf.Subject.CommonName, "system:node:")
	if !isNode || r.pair.Leaf.NotAfter.Before(time.Now()) {
		return fmt.Errorf("the kubelet's client certificate is for %q until %s, which is not a node's or has expired; join this host anew with `keelson join`",
			r.pair.Leaf.Subject.CommonName, r.pair.Leaf.NotAfter.Format(time.DateTime))
	}

	r.Name = name

	return nil
}
