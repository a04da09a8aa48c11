// Package volumespec reads volume and volume class files, in HCL1 or JSON.
// Whatever a file says is either in the result or reported, with its line.
package volumespec

import (
	_ "embed"
	"fmt"
	"reflect"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/parse/conf"
)

// ExampleHCL is a commented spec to start from.
//
//go:embed example.hcl
var ExampleHCL string

// ExampleJSON is ExampleHCL in JSON.
//
//go:embed example.json
var ExampleJSON string

type volumeFile struct {
	api.VolumeSpec
	Type string `hcl:"type" oneof:"csi host"`

	// Before there were capability blocks, a volume had one pair of modes.
	AccessMode     string `hcl:"access_mode"`
	AttachmentMode string `hcl:"attachment_mode"`
}

// Parse reads a volume spec. The file's name is only for messages.
func Parse(filename string, src []byte) (spec *api.VolumeSpec, warnings []string, err error) {
	root, err := conf.Parse(filename, src)
	if err != nil {
		return nil, nil, err
	}
	if err := refuseOtherKinds(root); err != nil {
		return nil, nil, err
	}
	var file volumeFile
	if warnings, err = (conf.Decoder{}).Decode(root, &file); err != nil {
		return nil, nil, err
	}
	if file.AccessMode != "" || file.AttachmentMode != "" {
		warning, err := file.modesToCapability(root)
		if err != nil {
			return nil, nil, err
		}
		warnings = append(warnings, warning)
	}
	if err := file.check(root); err != nil {
		return nil, nil, err
	}
	return &file.VolumeSpec, warnings, nil
}

// refuseOtherKinds spares the user a list of unknown keys when the file is not a CSI volume's at all.
func refuseOtherKinds(root *conf.Value) error {
	if job := root.Get("job"); job != nil {
		return job.Pos.Errorf(`this is a job file, not a volume spec; use "pannier job run"`)
	}
	if isHost(root) {
		return root.Get("type").Pos.Errorf("type: a dynamic host volume can only be created; for a folder that exists, use a host_volume block in the agent's file")
	}
	return nil
}

// modesToCapability turns the top-level modes into a capability.
func (f *volumeFile) modesToCapability(root *conf.Value) (warning string, err error) {
	modes := &conf.Value{Kind: conf.Object}
	for _, field := range root.Fields {
		if field.Key == "access_mode" || field.Key == "attachment_mode" {
			modes.Fields = append(modes.Fields, field)
		}
	}
	modes.Pos = modes.Fields[0].Pos
	var capability api.CSIVolumeCapability
	if _, err := (conf.Decoder{}).Decode(modes, &capability); err != nil {
		return "", err
	}
	if !slices.ContainsFunc(f.RequestedCapabilities, func(c *api.CSIVolumeCapability) bool { return *c == capability }) {
		f.RequestedCapabilities = append(f.RequestedCapabilities, &capability)
	}
	return fmt.Sprintf("%s: top-level access_mode and attachment_mode are read as a capability; move them into a capability block", modes.Pos), nil
}

// check reports the conflicts between keys that are best shown with a line.
func (f *volumeFile) check(root *conf.Value) error {
	switch {
	case f.RequestedCapacityMax > 0 && f.RequestedCapacityMax < f.RequestedCapacityMin:
		return root.Get("capacity_max").Pos.Errorf("capacity_max (%d bytes) is below capacity_min (%d bytes)", f.RequestedCapacityMax, f.RequestedCapacityMin)
	case f.SnapshotID != "" && f.CloneID != "":
		return root.Get("clone_id").Pos.Errorf("clone_id and snapshot_id cannot both be given")
	}
	return nil
}

// ParseClass reads a volume class. The file's name is only for messages.
func ParseClass(filename string, src []byte) (*api.VolumeClassSpec, error) {
	root, err := conf.Parse(filename, src)
	if err != nil {
		return nil, err
	}
	var class api.VolumeClassSpec
	// No old files need the leniency that volume specs get.
	if _, err := (conf.Decoder{Strict: true}).Decode(root, &class); err != nil {
		return nil, err
	}
	return &class, nil
}

// Locate puts the file and line before an error that package convert found in a spec or a class.
func Locate(filename string, src []byte, found error) error {
	root, err := conf.Parse(filename, src)
	if err != nil {
		return err
	}
	return conf.Decoder{}.Locate(root, reflect.TypeFor[volumeFile](), found)
}
