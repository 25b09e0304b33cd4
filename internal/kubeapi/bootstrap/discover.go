package bootstrap

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/keelson-project/keelson/internal/base/clock"
)

// Cluster is a cluster that has proved that it holds the pinned CA's key and knows the token.
type Cluster struct {
	Info

	// Version is the API server's gitVersion.
	Version string
	// Client authenticates with the token. The caller closes it.
	Client   Client
	Warnings []string
}

// permanentError is an error that retrying cannot fix.
type permanentError struct{ error }

var errInvalidToken = errors.New("it is expired, deleted or mistyped; create a new one with `keelson cluster token`")

// tokenGrace is how long a new token may take to reach every API server.
const tokenGrace = 2 * time.Second

// Retry calls try with backoff until it succeeds or fails permanently. If ctx ends first, Retry returns
// the last error from before that. It calls waiting with each error that differs from the previous one.
func Retry(ctx context.Context, waiting func(reason string), try func() error) (last error) {
	backoff := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Cap: time.Second, Steps: math.MaxInt}

	for {
		err := try()

		switch _, permanent := errors.AsType[permanentError](err); {
		case err == nil || permanent:
			return err
		case ctx.Err() != nil:
			return cmp.Or(last, err)
		case errors.Is(err, errInvalidToken): // not worth reporting during tokenGrace
		case last == nil || last.Error() != err.Error():
			waiting(err.Error())
		}

		last = err

		if !clock.Sleep(ctx, backoff.Step()) {
			return last
		}
	}
}

// Discover fetches and verifies cluster-info. It retries as Retry does.
func Discover(ctx context.Context, in JoinArgs, waiting func(reason string)) (cluster *Cluster, err error) {
	var rejectedSince time.Time

	err = Retry(ctx, waiting, func() (err error) {
		cluster, err = discover(ctx, in)

		switch {
		case !errors.Is(err, errInvalidToken):
			rejectedSince = time.Time{}
		case rejectedSince.IsZero():
			rejectedSince = time.Now()
		case time.Since(rejectedSince) > tokenGrace:
			return permanentError{err}
		}

		return err
	})

	return cluster, err
}

func discover(ctx context.Context, in JoinArgs) (*Cluster, error) {
	// This connection is not verified. No credential is sent over it, and only a pinned CA is taken from it.
	insecure := newClient(in.Endpoint, &tls.Config{InsecureSkipVerify: true})
	defer insecure.Close()

	claimed, _, err := insecure.clusterInfo(ctx)
	if err != nil {
		return nil, err
	}

	pinned := claimed.CA.Pinned(in.Pins)
	if len(pinned) == 0 {
		return nil, permanentError{fmt.Errorf("the CA of %s does not match the given hash: it has %s; this is another cluster or the connection is intercepted, "+
			"so compare the hash with the output of `keelson cluster token`", hostOf(in.Endpoint), strings.Join(claimed.CA.Pins(), " and "))}
	}

	client := NewClient(in.Endpoint, pinned)

	cluster, err := verify(ctx, in, client)
	if err != nil {
		client.Close()
	}

	return cluster, err
}

// verify reads cluster-info again over a verified connection, and checks the token and its signature.
func verify(ctx context.Context, in JoinArgs, client Client) (*Cluster, error) {
	info, data, err := client.clusterInfo(ctx)
	if err != nil {
		return nil, err
	}

	var version struct{ GitVersion string }

	client.token = in.Token.Reveal()

	if err := client.get(ctx, "/version", &version); statusCode(err) == http.StatusUnauthorized {
		return nil, fmt.Errorf("the cluster refuses the token %s: %w", in.Token, errInvalidToken)
	} else if err != nil {
		return nil, client.explain(err)
	}

	// This is not permanent: the signer may lag behind a new token or a new cluster-info.
	if !hmac.Equal([]byte(data[in.Token.SignatureKey()]), []byte(in.Token.Sign(data[InfoKey]))) {
		return nil, fmt.Errorf("cluster-info has no valid signature for the token %s; enable the controller manager's bootstrapsigner, "+
			"or use a token from `keelson cluster token`", in.Token)
	}

	cluster := &Cluster{Info: info, Version: version.GitVersion, Client: client}
	if info.Endpoint != in.Endpoint {
		cluster.chooseEndpoint(ctx, in.Endpoint)
	}

	return cluster, nil
}

// chooseEndpoint prefers the endpoint in cluster-info, which is the load balancer if there is one.
func (c *Cluster) chooseEndpoint(ctx context.Context, fallback string) {
	published := NewClient(c.Endpoint, c.CA)
	defer published.Close()

	if _, _, err := published.clusterInfo(ctx); err != nil {
		c.Warnings = append(c.Warnings, fmt.Sprintf("the node uses %s because the endpoint in cluster-info does not work: %v", hostOf(fallback), err))
		c.Endpoint = fallback
	}
}

// clusterInfo also returns the ConfigMap's data, which holds the signatures.
func (c Client) clusterInfo(ctx context.Context) (Info, map[string]string, error) {
	var configMap struct{ Data map[string]string }

	switch err := c.get(ctx, InfoPath, &configMap); {
	case statusCode(err) == http.StatusUnauthorized:
		return Info{}, nil, permanentError{fmt.Errorf("%s does not allow anonymous requests, which token discovery needs; "+
			"give the node a config with `keelson apply -f`, such as a Talos cluster's worker.yaml", hostOf(c.endpoint))}
	case statusCode(err) == http.StatusForbidden || statusCode(err) == http.StatusNotFound:
		return Info{}, nil, fmt.Errorf("%s does not publish cluster-info; an administrator must run `keelson cluster prepare`", hostOf(c.endpoint))
	case err != nil:
		return Info{}, nil, c.explain(err)
	}

	info, err := ParseInfo(configMap.Data[InfoKey])

	return info, configMap.Data, err
}
