// Package annotations measures a Node's annotations against the API server's limit.
package annotations

import "fmt"

const (
	// Limit is the API server's limit on the keys and values of an object's annotations, in bytes.
	Limit = 256 << 10
	// Budget is the agent's share. The rest is left for the kubelet, network and storage plugins, and administrators.
	Budget = Limit - 32<<10
)

// RecordSize is what one key that the agent manages adds to the annotation keelson.dev/owned.
func RecordSize(key, source string) int { return len(key) + len(source) + len(`"":"",`) }

// Size is what a source's labels and annotations add to the Node's annotations.
func Size(labels, annotations map[string]string, source string) (size int) {
	for key := range labels {
		size += RecordSize(key, source)
	}

	for key, value := range annotations {
		size += len(key) + len(value) + RecordSize(key, source)
	}

	return size
}

// Excess says by how much a source's metadata exceeds the budget. The message is empty if it fits.
func Excess(labels, annotations map[string]string, source string) (message, hint string) {
	size := Size(labels, annotations, source)
	if size <= Budget {
		return "", ""
	}

	return fmt.Sprintf("the annotations need %d KiB, with Keelson's record of their keys, and may use %d of the %d KiB that a Node can have",
		(size+1023)>>10, Budget>>10, Limit>>10), "remove or shorten some, and keep large data in a ConfigMap"
}
