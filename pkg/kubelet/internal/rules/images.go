package rules

import (
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/report"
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
