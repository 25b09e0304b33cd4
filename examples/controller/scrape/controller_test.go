package scrape_test

import (
	"net/netip"
	"testing"
	"testing/synctest"

	"example.com/keelson-controller/scrape"

	"github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func TestByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := controllertest.Start(t, scrape.NewController())
		nodeIP := k8s.NewNodeIP(k8s.NodeIPSpec{Addresses: []netip.Addr{netip.MustParseAddr("2001:db8::1")}})

		r.Set(nodeIP)
		controllertest.AssertAbsent[*scrape.Target](r, scrape.TargetID)

		r.Set(k8s.NewNodename(k8s.NodenameSpec{Nodename: "a"}))
		controllertest.AssertSpec(r, scrape.NewTarget(scrape.TargetSpec{Node: "a", URL: "https://[2001:db8::1]:10250/metrics"}))

		r.Remove(nodeIP)
		controllertest.AssertStatus(r, "example.TargetController", runtime.ControllerWaiting, "nodeip")
	})
}

func TestBehindKeelsonsPipeline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := controllertest.StartPipeline(t, controllertest.Facts{Hostname: "a.example"}, scrape.NewController())

		p.SetConfig("")
		controllertest.AssertSpec(p.Runtime, scrape.NewTarget(scrape.TargetSpec{Node: "a", URL: "https://192.0.2.10:10250/metrics"}))

		p.SetConfig("", "machine: {kubelet: {extraConfig: {maxPods: 50}}}")
		controllertest.AssertSpec(p.Runtime, scrape.NewTarget(scrape.TargetSpec{Node: "a", URL: "https://192.0.2.10:10250/metrics"}))
	})
}

func TestTheLabel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := controllertest.StartPipeline(t, controllertest.Facts{}, scrape.NewController(), scrape.NewLabelController())

		p.SetConfig("")
		controllertest.AssertSpec(p.Runtime, k8s.NewNodeMetadata(scrape.MetadataID, k8s.NodeMetadataSpec{
			Labels:      map[string]string{"example.com/scrape": "true"},
			Annotations: map[string]string{"example.com/scrape-url": "https://192.0.2.10:10250/metrics"},
		}))
	})
}
