package volumespec

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/parse/conf"
)

type hostVolumeFile struct {
	api.HostVolumeSpec
	Type string `hcl:"type"`
}

func isHost(root *conf.Value) bool {
	kind := root.Get("type")
	if kind == nil {
		return false
	}
	_, err := conf.OneOf(kind.Text, "host")
	return err == nil
}

// ParseHost reads the spec of a dynamic host volume. It returns nil, and no error, for any other file.
func ParseHost(filename string, src []byte) (*api.HostVolumeSpec, error) {
	root, err := conf.Parse(filename, src)
	if err != nil || !isHost(root) {
		return nil, err
	}
	var file hostVolumeFile
	if _, err := (conf.Decoder{Strict: true}).Decode(root, &file); err != nil {
		return nil, err
	}
	return &file.HostVolumeSpec, nil
}
