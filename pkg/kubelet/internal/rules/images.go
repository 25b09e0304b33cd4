package rules

import (
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/report"
)

func (c checker) images() {
	low, high := c.Get("imageGCLowThresholdPercent"), c.Get("imageGCHighThresholdPercent")
	if low.Set() && high.Set() && low.Int() >= high.Int() && low.Int() <= 100 && high.Int() >= 0 {
		c.conflict(low, high, "the low threshold for image collection (%s) must be below the high one (%s)", shown(low), shown(high)).
			Hintf("set both imageGCLowThresholdPercent and imageGCHighThresholdPercent")
	}

	youngest, oldest := c.Get("imageMinimumGCAge"), c.Get("imageMaximumGCAge")
	c.lasts(oldest, 0, unbounded)

	if c.since(36) {
		c.lasts(youngest, 0, unbounded)
	}

	if oldest.Duration() > 0 && oldest.Duration() <= youngest.Duration() {
		c.conflict(oldest, youngest, "must be longer than imageMinimumGCAge (%s)", shown(youngest))
	}

	if parallel, serial := c.Get("maxParallelImagePulls"), c.Get("serializeImagePulls"); parallel.Int() > 1 && serial.Bool() {
		c.conflict(parallel, serial, "cannot be more than 1 while serializeImagePulls is true").Hintf("remove serializeImagePulls")
	}
}

func (c checker) imageAllowlist() {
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
