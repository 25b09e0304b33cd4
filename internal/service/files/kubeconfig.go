package files

import (
	"encoding/base64"
	"fmt"
	"os"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// access is what matters in a kubeconfig. Few lines here spare the daemon client-go's loader.
type access struct {
	server, ca         string
	token, certificate string
}

func (a access) kubeconfig() []byte {
	user := fmt.Sprintf("{token: %q}", a.token)
	if a.certificate != "" {
		user = fmt.Sprintf("{client-certificate: %[1]q, client-key: %[1]q}", a.certificate)
	}

	return fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: node
contexts: [{name: node, context: {cluster: cluster, user: kubelet}}]
clusters: [{name: cluster, cluster: {server: %q, certificate-authority-data: %q}}]
users: [{name: kubelet, user: %s}]
`, a.server, base64.StdEncoding.EncodeToString([]byte(a.ca)), user)
}

// readAccess returns nothing for a file that is missing or damaged.
func readAccess(name string) access {
	var file struct {
		Clusters []struct {
			Cluster struct {
				Server string
				CA     string `yaml:"certificate-authority-data"`
			}
		}
		Users []struct {
			User struct {
				Certificate string `yaml:"client-certificate"`
			}
		}
	}

	text, _ := os.ReadFile(name)
	if yaml.Unmarshal(text, &file) != nil || len(file.Clusters) != 1 || len(file.Users) != 1 {
		return access{}
	}

	ca, _ := base64.StdEncoding.DecodeString(file.Clusters[0].Cluster.CA)

	return access{server: file.Clusters[0].Cluster.Server, ca: string(ca), certificate: file.Users[0].User.Certificate}
}

func (t Tree) syncCluster(changes *Changes, l *launch.Launch, now time.Time) error {
	if l.Secrets.CA != "" {
		if _, err := t.write(changes, kubelet.ClientCAPath, []byte(l.Secrets.CA), 0o644); err != nil {
			return err
		}
	}

	if !l.Registers() {
		return nil
	}

	if err := t.relink(changes, l, now); err != nil {
		return err
	}

	bootstrap := access{server: l.Secrets.Endpoint, ca: l.Secrets.CA, token: l.Secrets.BootstrapToken}

	wrote, err := t.write(changes, kubelet.BootstrapKubeconfigPath, bootstrap.kubeconfig(), 0o600)
	if err != nil {
		return err
	}

	if wrote && !t.Credentials(l).ClientExpires.After(now) {
		changes.Restart = "it has yet to join, and the bootstrap token changed"
	}

	// Once it has a certificate, the kubelet keeps the server and CA that it joined with for good.
	// An identity that is about to be set aside keeps its kubeconfig, which tells whose it was.
	wanted := access{server: l.Secrets.Endpoint, ca: l.Secrets.CA, certificate: currentIdentity().certificate}
	if t.fits(currentIdentity(), l) && readAccess(t.path(kubelet.KubeconfigPath)) != wanted {
		_, err = t.write(changes, kubelet.KubeconfigPath, wanted.kubeconfig(), 0o600)
	}

	return err
}
