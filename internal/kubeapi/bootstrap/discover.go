package bootstrap

import (
	"context"
	"crypto/hmac"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"
)

// Invitation is the arguments of a join line.
type Invitation struct {
	Endpoint string
	Token    Token
	Pins     []string
}

// ParseInvitation checks them, and names the one at fault.
func ParseInvitation(endpoint, token string, pins []string) (in Invitation, err error) {
	if in.Endpoint, err = ParseEndpoint(endpoint); err != nil {
		return in, err
	}

	if in.Token, err = ParseToken(token); err != nil {
		return in, err
	}

	if len(pins) == 0 {
		return in, errors.New("the CA's hash is missing; `keelson cluster token` prints a line that has it")
	}

	for _, text := range pins {
		pin, err := ParsePin(text)
		if err != nil {
			return in, err
		}

		in.Pins = append(in.Pins, pin)
	}

	return in, nil
}

// Cluster is one that has shown both the CA's key and the token.
type Cluster struct {
	Info

	// Version is the API server's, as it gives it.
	Version string
	// API acts with the token. The caller closes it.
	API      API
	Warnings []string
}

// hopeless marks an error that waiting will not cure.
type hopeless struct{ error }

var errDeadToken = errors.New("it has expired, been deleted or been mistyped; `keelson cluster token` makes a new one")

// tokenGrace is how long a token that was just made may take to reach every API server.
const tokenGrace = 2 * time.Second

// Discover tries until it succeeds, fails for good, or ctx ends, and then gives the last reason.
// It calls waiting with each new reason.
func Discover(ctx context.Context, in Invitation, waiting func(reason string)) (*Cluster, error) {
	var (
		last         error
		refusedSince time.Time
	)

	for delay := 50 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		cluster, err := in.try(ctx)

		switch _, final := errors.AsType[hopeless](err); {
		case err == nil || final:
			return cluster, err
		case ctx.Err() != nil && last != nil:
			return nil, last
		case errors.Is(err, errDeadToken) && !errors.Is(last, errDeadToken):
			refusedSince = time.Now()
		case errors.Is(err, errDeadToken) && time.Since(refusedSince) > tokenGrace:
			return nil, err
		case ctx.Err() == nil && (last == nil || last.Error() != err.Error()):
			waiting(err.Error())
		}

		last = err

		select {
		case <-ctx.Done():
			return nil, last
		case <-time.After(delay):
		}
	}
}

func (in Invitation) try(ctx context.Context) (*Cluster, error) {
	// Nothing is sent over this connection, and nothing from it is used but a CA that has a pinned key.
	stranger := newAPI(in.Endpoint, &tls.Config{InsecureSkipVerify: true})
	defer stranger.Close()

	claimed, _, err := stranger.info(ctx)
	if err != nil {
		return nil, err
	}

	// The rest of the bundle is no more to be trusted than whoever sent it.
	pinned := claimed.CA.Pinned(in.Pins)
	if len(pinned) == 0 {
		return nil, hopeless{fmt.Errorf("the CA of %s does not have the hash that was given, but %s; either this is another cluster or someone is in between, "+
			"so compare it with what `keelson cluster token` prints", hostOf(in.Endpoint), strings.Join(claimed.CA.Pins(), " and "))}
	}

	api := NewAPI(in.Endpoint, pinned)

	cluster, err := in.verify(ctx, api)
	if err != nil {
		api.Close()
	}

	return cluster, err
}

func (in Invitation) verify(ctx context.Context, api API) (*Cluster, error) {
	info, data, err := api.info(ctx)
	if err != nil {
		return nil, err
	}

	var version struct{ GitVersion string }

	if err := api.with(in.Token).Get(ctx, "/version", &version); codeOf(err) == http.StatusUnauthorized {
		return nil, fmt.Errorf("the cluster refuses the token %s: %w", in.Token, errDeadToken)
	} else if err != nil {
		return nil, api.explain(err)
	}

	// The signer may lag behind a new token, or a new cluster-info.
	if !hmac.Equal([]byte(data[in.Token.SignatureKey()]), []byte(in.Token.Sign(data[InfoKey]))) {
		return nil, fmt.Errorf("cluster-info has no valid signature by the token %s; that takes the controller manager's bootstrapsigner, "+
			"or a token from `keelson cluster token`", in.Token)
	}

	cluster := &Cluster{Info: info, Version: version.GitVersion, API: api.with(in.Token)}
	if info.Endpoint != in.Endpoint {
		cluster.chooseEndpoint(ctx, in)
	}

	return cluster, nil
}

// chooseEndpoint prefers the one that the cluster names, which is its load balancer if it has one.
func (c *Cluster) chooseEndpoint(ctx context.Context, in Invitation) {
	named := NewAPI(c.Endpoint, c.CA)
	defer named.Close()

	if _, _, err := named.info(ctx); err != nil {
		c.Warnings = append(c.Warnings, fmt.Sprintf("the node uses %s, since the endpoint in cluster-info fails: %v", hostOf(in.Endpoint), err))
		c.Endpoint = in.Endpoint
	}
}

func (a API) info(ctx context.Context) (Info, map[string]string, error) {
	var configMap struct{ Data map[string]string }

	switch err := a.Get(ctx, InfoPath, &configMap); codeOf(err) {
	case http.StatusUnauthorized:
		return Info{}, nil, hopeless{fmt.Errorf("%s takes no anonymous requests, so a token cannot find its CA; "+
			"give the node a config with `keelson apply -f`, such as a Talos cluster's worker.yaml", hostOf(a.endpoint))}
	case http.StatusForbidden, http.StatusNotFound:
		return Info{}, nil, fmt.Errorf("%s does not publish cluster-info; an administrator has to run `keelson cluster prepare`", hostOf(a.endpoint))
	default:
		if err != nil {
			return Info{}, nil, a.explain(err)
		}
	}

	info, err := ParseInfo(configMap.Data[InfoKey])

	return info, configMap.Data, err
}

// explain words a failed request the same way each time, with no local port in it.
func (a API) explain(err error) error {
	const advice = "check the endpoint, and the routes and firewalls on the way"

	if invalid, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		// A clock that is wrong at boot may yet be set.
		reason, _, _ := strings.Cut(strings.TrimPrefix(invalid.Err.Error(), "x509: "), ": current time")

		return fmt.Errorf("%s cannot be trusted: %s; check the endpoint's name, and this host's clock", hostOf(a.endpoint), reason)
	}

	if codeOf(err) != 0 {
		return fmt.Errorf("%s answers with %w; check the endpoint, and the API server's health", hostOf(a.endpoint), err)
	}

	if lookup, is := errors.AsType[*net.DNSError](err); is {
		return fmt.Errorf("cannot reach %s: no address was found for %s; check the endpoint and this host's DNS", hostOf(a.endpoint), lookup.Name)
	}

	if timeout, is := errors.AsType[net.Error](err); is && timeout.Timeout() {
		return fmt.Errorf("cannot reach %s: it gives no answer; %s", hostOf(a.endpoint), advice)
	}

	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}

	return fmt.Errorf("cannot reach %s: %w; %s", hostOf(a.endpoint), err, advice)
}

func hostOf(endpoint string) string { return strings.TrimPrefix(endpoint, "https://") }
