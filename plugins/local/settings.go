//go:build linux

package local

import (
	"context"
	"os"
	"slices"
	"strconv"

	"github.com/container-storage-interface/spec/lib/go/csi"
)

// settings are a volume's mutable parameters.
type settings struct {
	Description string `json:"description,omitempty"`
	// Preallocate reserves an image's whole size on the disk below it.
	Preallocate bool `json:"preallocate,omitempty"`
	// Protected refuses deletion.
	Protected bool `json:"protected,omitempty"`
}

func (s settings) with(changes map[string]string, kind Kind) (settings, error) {
	for key, value := range changes {
		var err error
		switch key {
		case "description":
			s.Description = value
		case "preallocate":
			s.Preallocate, err = strconv.ParseBool(value)
		case "protected":
			s.Protected, err = strconv.ParseBool(value)
		default:
			return s, invalid("unknown mutable parameter %q: there are description, preallocate and protected", key)
		}
		if err != nil {
			return s, invalid("%s must be true or false, not %q", key, value)
		}
	}
	if s.Preallocate && kind != KindImage {
		return s, invalid("only an image can be preallocated")
	}
	return s, nil
}

func kindIn(parameters map[string]string) (Kind, error) {
	for key := range parameters {
		if key != kindParameter && !slices.Contains(rootParameters, key) {
			return "", invalid("unknown parameter %q: there are only %s and %v", key, kindParameter, rootParameters)
		}
	}
	kind := Kind(parameters[kindParameter])
	if err := kind.validate(); err != nil {
		return "", invalid("%v", err)
	}
	return kind, nil
}

func (p *plugin) ControllerModifyVolume(ctx context.Context, req *csi.ControllerModifyVolumeRequest) (*csi.ControllerModifyVolumeResponse, error) {
	return &csi.ControllerModifyVolumeResponse{}, p.volumes.with(ctx, req.GetVolumeId(), func(v *volume) (err error) {
		if v.Settings, err = v.Settings.with(req.GetMutableParameters(), v.Kind); err != nil {
			return err
		}
		if err := p.fitImage(v); err != nil {
			return err
		}
		return p.volumes.put(v.ID, v)
	})
}

// fitImage gives an image the size and the reservation in its record.
func (p *plugin) fitImage(v *volume) error {
	if v.Subvolume {
		return limitSubvolume(p.volumes.data(v.ID), v.Bytes)
	}
	if v.Kind != KindImage {
		return nil
	}
	image, err := os.OpenFile(p.volumes.data(v.ID), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer image.Close()
	info, err := image.Stat()
	if err != nil {
		return err
	}
	if err := p.reserve(v); err != nil {
		return err
	}
	// An interrupted expansion may have left it larger, and in use at that size.
	if info.Size() < v.Bytes {
		if err := image.Truncate(v.Bytes); err != nil {
			return err
		}
	}
	return image.Sync()
}
