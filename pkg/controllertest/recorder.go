package controllertest

import (
	"context"
	"fmt"
	"sync"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/protobuf"
	"github.com/cosi-project/runtime/pkg/state"
)

// recorder counts writes, and checks that what controllers write could be served over gRPC.
type recorder struct {
	state.CoreState

	mutex    sync.Mutex
	versions map[string]int
	errs     []error
}

func (r *recorder) Create(ctx context.Context, res resource.Resource, opts ...state.CreateOption) error {
	return r.record(res, r.CoreState.Create(ctx, res, opts...))
}

func (r *recorder) Update(ctx context.Context, res resource.Resource, opts ...state.UpdateOption) error {
	return r.record(res, r.CoreState.Update(ctx, res, opts...))
}

func (r *recorder) record(res resource.Resource, err error) error {
	if err != nil {
		return err
	}

	r.mutex.Lock()
	defer r.mutex.Unlock()

	r.versions[res.Metadata().Type()+"/"+res.Metadata().ID()]++

	if owner := res.Metadata().Owner(); owner != "" {
		if _, err := protobuf.FromResource(res); err != nil {
			r.errs = append(r.errs, fmt.Errorf("the API could not serve what %s wrote; see protobuf.RegisterDynamic: %w", owner, err))
		}
	}

	return nil
}

func (r *recorder) count(resourceType resource.Type, id resource.ID) int {
	r.mutex.Lock()
	defer r.mutex.Unlock()

	return r.versions[resourceType+"/"+id]
}

func (r *recorder) takeErrors() []error {
	r.mutex.Lock()
	defer r.mutex.Unlock()

	errs := r.errs
	r.errs = nil

	return errs
}
