package bootstrap_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/base/certs"
	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/test/testpki"
)

func TestParseEndpoint(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.1:6443":            "https://192.0.2.1:6443",
		"api.example":               "https://api.example:6443",
		"https://api.example/":      "https://api.example:443",
		"[2001:db8::1]:8443":        "https://[2001:db8::1]:8443",
		"":                          "",
		"2001:db8::1":               "",
		"api.example:0":             "",
		"api.example:70000":         "",
		"http://api.example":        "",
		"https://api.example/k8s":   "",
		"https://api.example?a=b":   "",
		"https://me:pw@api.example": "",
		"abcdef.0123456789abcdef":   "",
	} {
		got, err := bootstrap.ParseEndpoint(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want == "", err != nil, text)
	}
}

func TestTokenSecretIsNeverPrinted(t *testing.T) {
	token, err := bootstrap.ParseToken("abcdef.0123456789abcdef\r\n")
	require.NoError(t, err)
	assert.Equal(t, "abcdef.0123456789abcdef", token.Reveal())
	assert.NotContains(t, fmt.Sprintf("%v %+v", token, bootstrap.JoinArgs{Token: token}), "0123456789")

	_, err = bootstrap.ParseToken("abcdef.0123456789abcdeF")
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "0123456789")

	made := bootstrap.NewToken()
	parsed, err := bootstrap.ParseToken(made.Reveal())
	require.NoError(t, err)
	assert.Equal(t, made, parsed)
	assert.NotEqual(t, made, bootstrap.NewToken())
}

func TestInfoRoundTrip(t *testing.T) {
	one, two := testpki.NewCA("one").PEM, testpki.NewCA("two").PEM
	info := bootstrap.Info{Endpoint: "https://[2001:db8::1]:6443", CA: certs.Parse([]byte(one + "text\n" + two + one))}

	parsed, err := bootstrap.ParseInfo(info.Kubeconfig())
	require.NoError(t, err)
	assert.Equal(t, info.Endpoint, parsed.Endpoint)
	assert.Equal(t, one+two, string(parsed.CA.PEM()))

	for _, text := range []string{"", "{", "clusters: [{cluster: {server: 'https://a:1'}}]"} {
		_, err := bootstrap.ParseInfo(text)
		assert.ErrorContains(t, err, "cluster prepare", text)
	}
}
