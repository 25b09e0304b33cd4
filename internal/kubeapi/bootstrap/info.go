package bootstrap

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Where a cluster tells strangers about itself.
const (
	InfoPath = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
	InfoKey  = "kubeconfig"
)

// Info is what cluster-info says.
type Info struct {
	Endpoint string
	CA       Authorities
}

// ParseInfo reads the kubeconfig in cluster-info.
func ParseInfo(kubeconfig string) (Info, error) {
	var file struct {
		Clusters []struct {
			Cluster struct {
				Server string
				CA     string `yaml:"certificate-authority-data"`
			}
		}
	}

	if yaml.Unmarshal([]byte(kubeconfig), &file) == nil && len(file.Clusters) == 1 {
		text, _ := base64.StdEncoding.DecodeString(file.Clusters[0].Cluster.CA)
		endpoint, err := ParseEndpoint(file.Clusters[0].Cluster.Server)

		if ca := ParseAuthorities(string(text)); err == nil && len(ca) > 0 {
			return Info{endpoint, ca}, nil
		}
	}

	return Info{}, errors.New("cluster-info in kube-public does not hold one server and its CA; `keelson cluster prepare --endpoint HOST:PORT` writes it anew")
}

// Kubeconfig is the text that ParseInfo reads.
func (i Info) Kubeconfig() string {
	return fmt.Sprintf("apiVersion: v1\nkind: Config\nclusters:\n- name: \"\"\n  cluster:\n    server: %q\n    certificate-authority-data: %s\n",
		i.Endpoint, base64.StdEncoding.EncodeToString([]byte(i.CA.PEM())))
}

// ParseEndpoint takes HOST:PORT, a host alone for port 6443, or an https URL, and returns a URL with a port.
// Its error does not repeat the text, which may be a token in the wrong place.
func ParseEndpoint(text string) (string, error) {
	port := "443"
	if !strings.Contains(text, "://") {
		text, port = "https://"+text, "6443"
	}

	if u, err := url.Parse(text); err == nil && u.Scheme == "https" && u.Hostname() != "" && u.User == nil && strings.Trim(u.RequestURI(), "/") == "" {
		_, tokenErr := ParseToken(u.Hostname())
		bareIPv6 := strings.Count(u.Host, ":") > 1 && u.Host[0] != '['

		if number, err := strconv.ParseUint(cmp.Or(u.Port(), port), 10, 16); err == nil && number > 0 && tokenErr != nil && !bareIPv6 {
			return "https://" + net.JoinHostPort(u.Hostname(), strconv.FormatUint(number, 10)), nil
		}
	}

	return "", errors.New("an endpoint is the API server's HOST:PORT, such as 192.0.2.1:6443 or [2001:db8::1]:6443, or its https URL with no path")
}
