package httpapi

import (
	"net/http"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
)

const (
	readsDefault  = `namespace "default" { policy = "read" }`
	writesDefault = `namespace "default" { policy = "write" }`
)

func TestOnlyAWritersCopyOfAJobCanBeRunAgain(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	readToken, writeToken := a.grant(readsDefault).SecretID, a.grant(writesDefault).SecretID
	writer, text := a.as(writeToken), withSecrets(jobText("job", "", ""))
	got(writer.RegisterJob(a.ctx, jobRequest(text)))

	hidden := read(a.as(readToken).Job(a.ctx, "job", api.Query{}))
	must.Eq(t, strings.Count(text, jobSecret), strings.Count(toJSON(hidden), api.Redacted))
	must.StrContains(t, toJSON(hidden), "deploy")
	whole := read(writer.Job(a.ctx, "job", api.Query{}))
	must.Eq(t, strings.Count(text, jobSecret), strings.Count(toJSON(whole), jobSecret))
	must.SliceEmpty(t, got(writer.RegisterJob(a.ctx, api.JobRequest{Job: whole})).Changes)
	must.Eq(t, text, decoded[api.JobSubmission](a, "/v1/job/job/submission?version=0", writeToken).Source)

	refused(t, http.StatusBadRequest, api.Redacted, errorOf(writer.RegisterJob(a.ctx, api.JobRequest{Job: hidden})))
	for _, secret := range []string{"s3cret-registry", "s3cret-env", "s3cret-template", "s3cret-group-check", "s3cret-task-check"} {
		refused(t, http.StatusBadRequest, api.Redacted, errorOf(writer.RegisterJob(a.ctx, jobRequest(strings.Replace(text, secret, api.Redacted, 1)))))
	}
}

func TestAReaderGetsOnlyASourceWithNoPlaceForASecret(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	token := a.grant(readsDefault).SecretID
	for id, c := range map[string]struct {
		given api.JobSubmission
		want  int
	}{
		"plain": {api.JobSubmission{}, http.StatusOK},
		"flags": {api.JobSubmission{VariableFlags: map[string]string{"key": jobSecret}}, http.StatusForbidden},
		"file":  {api.JobSubmission{Variables: `key = "` + jobSecret + `"`}, http.StatusForbidden},
	} {
		request := jobRequest(jobText(id, "", ""))
		request.Submission.Variables, request.Submission.VariableFlags = c.given.Variables, c.given.VariableFlags
		got(a.RegisterJob(a.ctx, request))
		must.Eq(t, c.want, a.raw("GET /v1/job/"+id+"/submission", "", api.HeaderToken, token).status, must.Sprint(id))
	}
}

func TestAPluginsSecretsNeedTheRightToRunOne(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	got(a.RegisterJob(a.ctx, jobRequest(withSecrets(jobText("job", "", "csi_plugin {\nid = \"p\"\ntype = \"node\"\n}")))))
	for rules, want := range map[string]bool{
		writesDefault: false,
		writesDefault + ` namespace "default" { capabilities = ["csi-register-plugin"] }`: true,
	} {
		must.Eq(t, want, strings.Contains(toJSON(read(a.as(a.grant(rules).SecretID).Job(a.ctx, "job", api.Query{}))), jobSecret))
	}
}
