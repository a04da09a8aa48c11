package structs

import (
	"testing"

	"github.com/shoenig/test/must"
)

func repositoryAt(url string, variables ...string) *Repository {
	r := &Repository{Namespace: "default", Name: "r", URL: url, Password: Secrets{PasswordKey: "x"}, Env: Secrets{}}
	for _, name := range variables {
		r.Env[name] = "x"
	}
	return r
}

func TestRepositoriesThatUseWhatIsTheNodesNeedAnOperator(t *testing.T) {
	keys := []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}
	for r, needs := range map[*Repository]bool{
		repositoryAt("/srv/backups"):                                  true,
		repositoryAt("local:/srv/backups"):                            true,
		repositoryAt("sftp:me@host:/backups"):                         true,
		repositoryAt("sftp://me@[::1]:2222//backups"):                 true,
		repositoryAt("rclone:remote:backups"):                         true,
		repositoryAt("s3:host/bucket"):                                true,
		repositoryAt("s3:host/bucket", keys[0]):                       true,
		repositoryAt("gs:bucket:/", "GOOGLE_APPLICATION_CREDENTIALS"): true,
		repositoryAt("azure:container:/", "AZURE_ACCOUNT_NAME"):       true,
		repositoryAt("rest:https://host/", "RESTIC_CACERT"):           true,
		repositoryAt("s3:https://host/bucket", keys...):               false,
		repositoryAt("azure:container:/", "AZURE_ACCOUNT_SAS"):        false,
		repositoryAt("rest:https://host/", "RESTIC_REST_PASSWORD"):    false,
	} {
		must.NoError(t, r.Validate(), must.Sprint(r.URL))
		must.Eq(t, needs, r.NeedsOperator() != "", must.Sprint(r.URL))
	}
}

func TestBadRepositoriesAreRefusedWithoutShowingASecret(t *testing.T) {
	for _, r := range []*Repository{
		repositoryAt(""), repositoryAt("backups"), repositoryAt("local:backups"), repositoryAt("/"), repositoryAt("ftp:host"),
		repositoryAt("sftp:-v:/backups"), repositoryAt("sftp:me@-v:/backups"), repositoryAt("sftp://me:hunter2@host/backups"),
		repositoryAt("rclone::sftp:backups"), repositoryAt("rclone:remote,ssh=true:backups"), repositoryAt("rclone:/etc"),
		repositoryAt("rest:https://me:hunter2@host/"), repositoryAt("rest:http+unix:///run/socket:/"),
		repositoryAt("/srv", "RESTIC_PASSWORD_COMMAND"), repositoryAt("/srv", "PATH"), repositoryAt("/srv", "LD_PRELOAD"),
		{Namespace: "default", Name: "r", URL: "/srv"},
		{Namespace: "default", Name: "r", URL: "/srv", Password: Secrets{PasswordKey: "hunter2\x00"}},
		{Namespace: "default", Name: "r", URL: "b2:bucket", Password: Secrets{PasswordKey: "x"}, Shared: true},
	} {
		err := r.Validate()
		must.Error(t, err, must.Sprint(r.URL))
		must.StrNotContains(t, err.Error(), "hunter2")
	}
}
