// Command profiled is keelsond with pprof on the host's loopback address, for benchmarks that read its profiles.
package main

import (
	"log"
	"net/http"
	_ "net/http/pprof"

	"github.com/keelson-project/keelson/pkg/agent"
)

func main() {
	go func() { log.Fatal(http.ListenAndServe("127.0.0.1:9100", nil)) }()

	agent.Main()
}
