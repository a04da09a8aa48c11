package command

import (
	"fmt"

	"github.com/pannier-io/pannier/api"
)

var volumeRegister = &spec{
	name:     "volume register",
	args:     "FILE",
	summary:  "Record a volume that its provider already has, or update it",
	about:    "FILE is a specification whose external_id is the provider's ID, or - for standard input.",
	examples: []string{"volume register volume.hcl"},
	setup: func(f *flags) action {
		return submitVolume(f, "Registering", false, (*api.Client).RegisterVolume, func(v *api.Volume) string {
			return fmt.Sprintf("Volume %q registered", v.ID)
		})
	},
}
