package repositoryspec

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestAFileIsReadOrRefusedWithItsLine(t *testing.T) {
	const head = "name = \"offsite\"\nurl = \"s3:host/bucket\"\npassword = \"hunter2\"\n"
	spec, err := Parse("r.hcl", []byte(head+"env {\nAWS_ACCESS_KEY_ID = \"id\"\n}"))
	must.NoError(t, err)
	must.Eq(t, map[string]string{"AWS_ACCESS_KEY_ID": "id"}, spec.Env)
	for tail, want := range map[string]string{"env {\nPATH = \"hunter2\"\n}": "r.hcl:5", "shared = true": "r.hcl:4", "pasword = \"hunter2\"": "r.hcl:4"} {
		_, err := Parse("r.hcl", []byte(head+tail))
		must.ErrorContains(t, err, want)
		must.StrNotContains(t, err.Error(), "hunter2")
	}
}
