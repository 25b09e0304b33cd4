package engine

import (
	"strconv"

	"github.com/cosi-project/runtime/pkg/resource"

	"github.com/keelson-project/keelson/resources/config"
)

// RevisionOf returns the revision that a resource was derived from, or 0.
func RevisionOf(r resource.Resource) uint64 {
	stamp, _ := r.Metadata().Annotations().Get(config.RevisionAnnotation)
	revision, _ := strconv.ParseUint(stamp, 10, 64)

	return revision
}

// Stamp marks a resource as derived from a revision.
func Stamp(r resource.Resource, revision uint64) {
	if revision == 0 {
		r.Metadata().Annotations().Delete(config.RevisionAnnotation)
	} else {
		r.Metadata().Annotations().Set(config.RevisionAnnotation, strconv.FormatUint(revision, 10))
	}
}
