package nodeclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"k8s.io/client-go/util/connrotation"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
)

// Session keeps a Cluster connected. Connect and Disconnect choose the client, and must not be called
// concurrently. Run watches through that client.
type Session struct {
	Cluster *Cluster

	config clientConfig
}

// clientConfig is everything that a client is built from.
type clientConfig struct{ name, endpoint, ca, certificate string }

// Connect reads the kubelet's certificate, and replaces the client if that or an argument has changed.
func (s *Session) Connect(name, endpoint, ca string) {
	certificate, err := os.ReadFile(s.Cluster.certificateFile)
	config := clientConfig{name, endpoint, ca, string(certificate)}

	if current := s.Cluster.Snapshot().client; config == s.config && (current == nil || time.Now().Before(current.expires)) {
		return
	}

	var next *client

	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w yet", apiclient.ErrNoCredential)
	} else if err == nil {
		next, err = config.newClient(s.Cluster.Dial)
	}

	// A certificate rotation does not make the observed state stale.
	rotated := err == nil && name == s.config.name && endpoint == s.config.endpoint && ca == s.config.ca

	s.replaceClient(config, func(now *Snapshot) {
		if now.Name != name {
			now.Standalone, now.Name, now.Observed = false, name, Observed{}
		}

		now.client, now.Endpoint, now.Live, now.Err = next, endpoint, now.Live && rotated, err
	})
}

// Disconnect is for a node that is standalone, or has no config. It drops the unsent Events of the
// cluster that the node has left, which would otherwise go to the next cluster that it joins.
func (s *Session) Disconnect(standalone bool) {
	if before := s.Cluster.Snapshot(); before.Name != "" || before.Standalone != standalone {
		s.replaceClient(clientConfig{}, func(now *Snapshot) { *now = Snapshot{Standalone: standalone, LeftAt: time.Now()} })
	}
}

// replaceClient closes the old client's connections, so that every watch moves to the new client.
func (s *Session) replaceClient(config clientConfig, change func(*Snapshot)) {
	if old := s.Cluster.Snapshot().client; old != nil {
		defer old.connections.CloseAll()
	}

	s.config = config
	s.Cluster.update(change)
}

// Run is Cluster.Watch, and also keeps the snapshot's Node and pods up to date. It can be run again after it returns.
func (s *Session) Run(ctx context.Context, wake func()) error {
	current := &watcher{}
	defer func() { current.stop() }()

	return s.Cluster.Watch(ctx, func() {
		if now := s.Cluster.Snapshot(); now.client != current.client {
			current.stop()
			current = startWatcher(ctx, s.Cluster, now.client, now.Name)
		}

		wake()
	})
}

// newClient checks the certificate. It does not connect yet.
func (c clientConfig) newClient(dial connrotation.DialFunc) (*client, error) {
	switch pair, err := tls.X509KeyPair([]byte(c.certificate), []byte(c.certificate)); {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", apiclient.ErrNoCredential, err)
	case pair.Leaf.Subject.CommonName != "system:node:"+c.name:
		return nil, fmt.Errorf("%w for the name %s yet", apiclient.ErrNoCredential, c.name)
	case !time.Now().Before(pair.Leaf.NotAfter):
		return nil, fmt.Errorf("%w: the last expired on %s", apiclient.ErrNoCredential, pair.Leaf.NotAfter.Format(time.DateTime))
	default:
		return newClient(c.endpoint, c.ca, pair, dial)
	}
}
