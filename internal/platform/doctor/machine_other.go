//go:build !linux

package doctor

import "errors"

func statVolume(string) (volume, error) { return volume{}, errors.ErrUnsupported }

func (machine) writable(string) bool { return false }

func thisHost() surroundings { return nil }
