package rules

import (
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

func checkImages(c checker) {
	low, high := c.Get("imageGCLowThresholdPercent"), c.Get("imageGCHighThresholdPercent")
	if low.Set() && high.Set() && low.Int() >= high.Int() && low.Int() <= 100 && high.Int() >= 0 {
		c.conflict(low, high, "the low threshold for image garbage collection (%s) must be below the high one (%s)", shown(low), shown(high)).
			Hintf("set both imageGCLowThresholdPercent and imageGCHighThresholdPercent")
	}

	minAge, maxAge := c.Get("imageMinimumGCAge"), c.Get("imageMaximumGCAge")
	checkDuration(c, maxAge, 0, unbounded)

	if c.since(36) {
		checkDuration(c, minAge, 0, unbounded)
	}

	if maxAge.Duration() > 0 && maxAge.Duration() <= minAge.Duration() {
		c.conflict(maxAge, minAge, "must be longer than imageMinimumGCAge (%s)", shown(minAge))
	}

	if parallel, serial := c.Get("maxParallelImagePulls"), c.Get("serializeImagePulls"); parallel.Int() > 1 && serial.Bool() {
		c.conflict(parallel, serial, "cannot be more than 1 while serializeImagePulls is true").Hintf("remove serializeImagePulls")
	}
}

func checkImageAllowlist(c checker) {
	const policy = "NeverVerifyAllowlistedImages"

	list := c.Get("preloadedImagesVerificationAllowlist")
	if used(list) && c.Get("imagePullCredentialsVerificationPolicy").Text() != policy {
		c.fail(report.MissingSetting, list, "needs imagePullCredentialsVerificationPolicy to be %s", policy)
	}

	for _, v := range list.Items() {
		name, wildcard := strings.CutSuffix(v.Text(), "/*")
		tagged := !wildcard && strings.ContainsAny(name[strings.LastIndex(name, "/")+1:], ":@")

		if name == "" || tagged || strings.Contains(name, "*") || strings.TrimSpace(v.Text()) != v.Text() {
			c.fail(report.BadValue, v, "%s is neither an image without tag or digest, nor a prefix that ends in /*", report.Quote(v.Text()))
		}
	}
}

const (
	fileGroup     = "kubelet.config.k8s.io/"
	providerGroup = "credentialprovider.kubelet.k8s.io/"
)

func checkProviderFlags(c checker) {
	config, dir := c.Flag("image-credential-provider-config"), c.Flag("image-credential-provider-bin-dir")
	if config.Empty() != dir.Empty() {
		c.Errorf(report.MissingSetting, setting.UserPath(config, dir), "credential providers need both a config and a directory of programs").
			Hintf("use machine.kubelet.credentialProviderConfig, and credentialProviderBinDir in HostConfig")
	}
}

func checkProviders(c checker) {
	file := c.providers
	if file.Empty() {
		return
	}

	checkAPIVersion(c, file.Key("apiVersion"), fileGroup)

	if kind := file.Key("kind"); kind.Set() {
		c.oneOf(kind, kind.Text(), []string{"CredentialProviderConfig"})
	}

	checkRequired(c, file, "providers")

	seen := map[string]bool{}

	for _, provider := range file.Key("providers").Items() {
		checkProvider(c, provider)
		checkTokenAttributes(c, provider)

		name := provider.Key("name")
		if seen[name.Text()] && used(name) {
			c.fail(report.Conflict, name, "there is another provider named %s", report.Quote(name.Text()))
		}

		seen[name.Text()] = true
	}
}

// checkRequired reports each key that is missing or empty in a section. False counts as a value.
func checkRequired(c checker, section setting.Value, keys ...string) {
	for _, key := range keys {
		if v := section.Key(key); v.Empty() && v.Raw != false {
			c.fail(report.MissingSetting, v, "%s is required", key)
		}
	}
}

func checkAPIVersion(c checker, v setting.Value, group string) {
	versions := []string{group + "v1", group + "v1beta1", group + "v1alpha1"}

	switch {
	case v.Text() == versions[0] && !c.since(26):
		c.fail(report.TooNew, v, "kubelet %s does not have v1 yet", c.Release).Hintf("use %s", versions[1])
	case v.Set():
		c.oneOf(v, v.Text(), versions)
	}
}

func checkProvider(c checker, provider setting.Value) {
	checkRequired(c, provider, "name", "apiVersion", "matchImages", "defaultCacheDuration")
	checkAPIVersion(c, provider.Key("apiVersion"), providerGroup)
	checkDuration(c, provider.Key("defaultCacheDuration"), 0, unbounded)

	if name := provider.Key("name"); name.Text() == "." || name.Text() == ".." || strings.ContainsAny(name.Text(), "/ ") {
		c.fail(report.BadValue, name, "must be a program's file name, without a directory or spaces").
			Hintf("credentialProviderBinDir in HostConfig gives its directory")
	}

	for _, pattern := range provider.Key("matchImages").Items() {
		if _, err := url.Parse("https://" + pattern.Text()); err != nil {
			c.fail(report.BadValue, pattern, "is not a pattern such as *.registry.example:5000/team")
		}
	}
}

func checkTokenAttributes(c checker, provider setting.Value) {
	token := provider.Key("tokenAttributes")
	if !token.Set() {
		return
	}

	if !c.since(33) {
		// From 1.32 the kubelet decodes this file strictly.
		c.fail(report.TooNew, token, "kubelet %s does not have this field yet", c.Release).
			Hintf("remove it, or use kubelet 1.33 or later").Warning = !c.since(32)

		return
	}

	c.needsGate(token, "KubeletServiceAccountTokenForCredentialProviders")
	checkRequired(c, token, "serviceAccountTokenAudience", "requireServiceAccount")

	if c.providers.Key("apiVersion").Text() != fileGroup+"v1" || provider.Key("apiVersion").Text() != providerGroup+"v1" {
		c.fail(report.Conflict, token, "needs v1 as the apiVersion of both the provider and its config")
	}

	switch cache := token.Key("cacheType"); {
	case !c.since(34) && cache.Set():
		c.fail(report.TooNew, cache, "kubelet %s does not have this field yet", c.Release).Hintf("remove it, or use kubelet 1.34 or later")
	case used(cache):
		c.oneOf(cache, cache.Text(), []string{"Token", "ServiceAccount"})
	case c.since(34):
		checkRequired(c, token, "cacheType")
	}

	checkAnnotationKeys(c, token)
}

func checkAnnotationKeys(c checker, token setting.Value) {
	required := token.Key("requiredServiceAccountAnnotationKeys")
	if used(required) && token.Key("requireServiceAccount").Raw == false {
		c.fail(report.Conflict, required, "needs requireServiceAccount to be true")
	}

	seen := map[string]bool{}

	for _, key := range slices.Concat(required.Items(), token.Key("optionalServiceAccountAnnotationKeys").Items()) {
		if len(content.IsLabelKey(strings.ToLower(key.Text()))) > 0 {
			c.fail(report.BadValue, key, "%s is not a valid annotation key", report.Quote(key.Text())).Hint = keyForm
		} else if seen[key.Text()] {
			c.fail(report.Conflict, key, "%s is listed twice", report.Quote(key.Text()))
		}

		seen[key.Text()] = true
	}
}
