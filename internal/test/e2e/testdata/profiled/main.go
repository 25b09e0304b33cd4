// Command profiled is keelsond with Go's profiles on the host's loopback, for benchmarks that look inside it.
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
