// Command exampled is keelsond with one more resource type and two more controllers. It starts a real kubelet.
package main

import (
	"example.com/keelson-controller/scrape"

	"github.com/keelson-project/keelson/pkg/agent"
)

func main() {
	agent.Main(agent.WithResources(&scrape.Target{}), agent.WithControllers(scrape.NewController(), scrape.NewLabelController()))
}
