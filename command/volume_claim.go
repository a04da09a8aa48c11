package command

import "github.com/pannier-io/pannier/api"

var volumeClaimList = &spec{
	name:     "volume claim list",
	summary:  "List the ties of allocations to sticky host volumes",
	examples: []string{"volume claim list"},
	setup: func(f *flags) action {
		headings := []string{"ID", "Namespace", "Job ID", "Group", "Alloc ID", "Volume", "Volume ID"}
		return listing(f, (*api.Client).HostVolumeClaims, "No claims", headings, func(c *api.HostVolumeClaim) []string {
			return []string{c.ID, c.Namespace, c.JobID, c.TaskGroupName, shortID(c.AllocID), c.VolumeName, c.VolumeID}
		})
	},
}

var volumeClaimDelete = &spec{
	name:     "volume claim delete",
	args:     "CLAIM",
	summary:  "Let an allocation's replacement do without its sticky host volumes",
	about:    "The next allocation of that index may start on any node that has volumes of the same names, whatever they hold. Nothing is stopped or deleted.",
	examples: []string{"volume claim delete 3f25be9a-a2ee-5d7f-8248-45099fd54939"},
	setup:    deleting("claim", (*api.Client).DeleteHostVolumeClaim),
}
