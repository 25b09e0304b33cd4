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
)

// access is all that a client is made from.
type access struct{ name, endpoint, ca, credential string }

// errNoCredential marks what the kubelet has to mend, by getting a certificate.
var errNoCredential = errors.New("the kubelet has no valid client certificate")

// session keeps one client, and the watches on it, in line with the access that it is given.
type session struct {
	cluster *Cluster

	access  access
	expires time.Time
	// stop ends the watches and closes the connections. It is nil while there is no client.
	stop func()
}

// use reads the kubelet's certificate, and starts over if it or anything else has changed.
func (s *session) use(ctx context.Context, wanted access) {
	text, err := os.ReadFile(s.cluster.certificateFile)
	wanted.credential = string(text)

	if wanted == s.access && (s.stop == nil || time.Now().Before(s.expires)) {
		return
	}

	s.close()

	var next *client

	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w yet", errNoCredential)
	} else if err == nil {
		next, s.expires, err = wanted.connect(s.cluster.dial)
	}

	// A rotated certificate changes nothing about what has been seen, so nothing goes stale for it.
	rotated := err == nil && wanted.endpoint == s.access.endpoint && wanted.ca == s.access.ca
	s.access = wanted

	s.cluster.update(func(v *view) {
		if v.name != wanted.name {
			*v = view{name: wanted.name}
		}

		v.client, v.live, v.trouble = next, v.live && rotated, err
	})

	if err == nil {
		s.start(ctx, next)
	}
}

func (s *session) start(ctx context.Context, c *client) {
	ctx, cancel := context.WithCancel(ctx)
	watcher, done := newWatcher(s.cluster, c, s.access.name), make(chan struct{})

	go func() {
		defer close(done)
		defer c.close()

		watcher.run(ctx)
	}()

	s.stop = func() {
		cancel()
		<-done
	}
}

// leave is for a node that has no cluster.
func (s *session) leave() {
	s.close()
	s.access = access{}

	if v, _ := s.cluster.look(); !v.standalone {
		s.cluster.update(func(v *view) { *v = view{standalone: true} })
	}
}

// forget is for a node that has no config.
func (s *session) forget() {
	s.close()
	s.access = access{}

	if v, _ := s.cluster.look(); v.name != "" || v.standalone {
		s.cluster.update(func(v *view) { *v = view{} })
	}
}

func (s *session) close() {
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
}

// connect also returns when the client's certificate expires. No connection is made yet.
func (a access) connect(dial connrotation.DialFunc) (*client, time.Time, error) {
	pair, err := tls.X509KeyPair([]byte(a.credential), []byte(a.credential))

	switch {
	case err != nil:
		return nil, time.Time{}, fmt.Errorf("%w: %w", errNoCredential, err)
	case pair.Leaf.Subject.CommonName != "system:node:"+a.name:
		return nil, time.Time{}, fmt.Errorf("%w for the name %s yet", errNoCredential, a.name)
	case !time.Now().Before(pair.Leaf.NotAfter):
		return nil, time.Time{}, fmt.Errorf("%w: the last expired on %s", errNoCredential, pair.Leaf.NotAfter.Format(time.DateTime))
	}

	c, err := newClient(a.endpoint, a.ca, pair, dial)

	return c, pair.Leaf.NotAfter, err
}
