package structs

import (
	"cmp"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// ResticAttribute is the attribute of a node that has restic. Its value is the program's path.
const ResticAttribute = "copier.restic"

// PasswordKey is the one key of a repository's Password.
const PasswordKey = "password"

// RepositoryKey identifies a repository.
type RepositoryKey struct{ Namespace, Name string }

// Repository is a place where restic keeps backups.
type Repository struct {
	Namespace, Name string
	// URL is as restic spells it, and holds no secret.
	URL           string
	Password, Env Secrets
	SecretsFrom   *SecretSource
	// Shared is true of a folder that every node sees. Any other folder is Node's, once that is set.
	Shared bool
	Node   NodeID

	// ID is restic's, once the repository has been seen. From then on no other is taken for it, and none is made.
	ID string
	// Users are the copiers that may be at work in it.
	Users []RepositoryUser

	CreateIndex, ModifyIndex uint64
}

// RepositoryUser is a copier that has been given its turn.
type RepositoryUser struct {
	Alloc AllocID
	Kind  CopyKind
	// Until is zero unless its node was lost. It has given up by then.
	Until time.Time
}

// Key returns the identity of the repository.
func (r *Repository) Key() RepositoryKey { return RepositoryKey{r.Namespace, r.Name} }

// Secrets returns the password and the variables as the items of a source.
func (r *Repository) Secrets() Secrets { return Overlay(r.Env, r.Password) }

// WithSecrets undoes Secrets.
func (r *Repository) WithSecrets(items Secrets) *Repository {
	next := *r
	next.Password, next.Env = Secrets{PasswordKey: items[PasswordKey]}, maps.Clone(items)
	delete(next.Env, PasswordKey)
	return &next
}

// Backend is the kind of place that a repository is, by the start of its URL.
type Backend string

// The backends that need more than their URL and env.
const (
	BackendFolder Backend = "local"
	BackendSFTP   Backend = "sftp"
	BackendRclone Backend = "rclone"
	BackendREST   Backend = "rest"
)

var backends = []Backend{"s3", "b2", "azure", "gs", "swift", BackendREST, BackendSFTP, BackendRclone, BackendFolder}

// Backend returns the kind of place that the URL names, and the rest of it.
func (r *Repository) Backend() (backend Backend, rest string) {
	if strings.HasPrefix(r.URL, "/") {
		return BackendFolder, r.URL
	}
	scheme, rest, _ := strings.Cut(r.URL, ":")
	return Backend(scheme), rest
}

// Folder returns the repository's path on a node, or "" if it is not a folder.
func (r *Repository) Folder() string {
	if backend, rest := r.Backend(); backend == BackendFolder {
		return path.Clean(rest)
	}
	return ""
}

// OnOneNode reports whether it is a folder that only one node has.
func (r *Repository) OnOneNode() bool { return r.Folder() != "" && !r.Shared }

// UsesLogins reports whether restic reaches it through a program that reads the files of the agent's user.
func (r *Repository) UsesLogins() bool {
	backend, _ := r.Backend()
	return backend == BackendSFTP || backend == BackendRclone
}

var (
	// plainVariables neither run a program nor name a file.
	plainVariables = strings.Fields(`
		AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_DEFAULT_REGION
		AZURE_ACCOUNT_NAME AZURE_ACCOUNT_KEY AZURE_ACCOUNT_SAS AZURE_ENDPOINT_SUFFIX
		B2_ACCOUNT_ID B2_ACCOUNT_KEY GOOGLE_PROJECT_ID GOOGLE_ACCESS_TOKEN
		OS_AUTH_URL OS_REGION_NAME OS_USERNAME OS_USER_ID OS_PASSWORD OS_TENANT_ID OS_TENANT_NAME
		OS_USER_DOMAIN_NAME OS_USER_DOMAIN_ID OS_PROJECT_NAME OS_PROJECT_DOMAIN_NAME OS_PROJECT_DOMAIN_ID OS_TRUST_ID
		OS_APPLICATION_CREDENTIAL_ID OS_APPLICATION_CREDENTIAL_NAME OS_APPLICATION_CREDENTIAL_SECRET
		OS_STORAGE_URL OS_AUTH_TOKEN ST_AUTH ST_USER ST_KEY
		RESTIC_REST_USERNAME RESTIC_REST_PASSWORD RESTIC_COMPRESSION RESTIC_PACK_SIZE HTTP_PROXY HTTPS_PROXY NO_PROXY`)
	fileVariables    = []string{"GOOGLE_APPLICATION_CREDENTIALS", "RESTIC_CACERT"}
	steeringVariable = regexp.MustCompile(`(_PROXY|_URL|_SUFFIX|^ST_AUTH)$`)

	// ownLogins lists the sets of variables without one of which a backend logs in as the machine that it runs on.
	ownLogins = map[Backend][][]string{
		"s3":    {{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}},
		"azure": {{"AZURE_ACCOUNT_KEY"}, {"AZURE_ACCOUNT_SAS"}},
		"gs":    {{"GOOGLE_ACCESS_TOKEN"}},
	}

	// ssh would take a host or user that starts with a dash for an option, and rclone has remotes that spell out a command.
	sftpTarget   = regexp.MustCompile(`^(//)?(\w[\w.-]*@)?(\w[\w.-]*|\[[0-9a-fA-F:]+\])[:/]`)
	rcloneTarget = regexp.MustCompile(`^\w[\w.-]*:`)
)

// NeedsOperator says what of the nodes' own the repository would use, or returns "".
func (r *Repository) NeedsOperator() string {
	backend, _ := r.Backend()
	given := func(name string) bool { return clearLength(r.Env[name]) > 0 }
	complete := func(names []string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return !given(name) })
	}
	switch logins := ownLogins[backend]; {
	case backend == BackendFolder:
		return "is a folder on a node"
	case r.UsesLogins():
		return "is reached with the nodes' own logins"
	case slices.ContainsFunc(fileVariables, given):
		return "names a file on the nodes"
	case logins != nil && !slices.ContainsFunc(logins, complete):
		return "has no " + strings.Join(logins[0], " and ") + ", and so would use the nodes' own credentials"
	}
	return ""
}

// Validate checks what a user gives. Its errors show no secret.
func (r *Repository) Validate() error {
	if err := cmp.Or(r.ValidateButSecrets(), errs.AtKey("password", validateVariable("password", r.Password[PasswordKey]))); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(r.Env)) {
		if !slices.Contains(plainVariables, name) && !slices.Contains(fileVariables, name) {
			return errs.Keys("env", name).Invalid("env cannot set %.140q: it takes only the variables that log restic in, such as AWS_ACCESS_KEY_ID", name)
		}
		if err := validateVariable(name, r.Env[name]); err != nil {
			return errs.Keys("env", name).Invalid("%v", err)
		}
	}
	return nil
}

// ValidateButSecrets is for one whose secrets have yet to be read from their source.
func (r *Repository) ValidateButSecrets() error {
	switch err := cmp.Or(Required(ValidateID, "name", r.Name), Required(ValidateID, "namespace", r.Namespace), errs.AtKey("url", r.validateURL())); {
	case err != nil:
		return err
	case r.Shared && r.Folder() == "":
		return errs.InvalidKey("shared", "shared is only for a folder")
	case r.Node != "" && !r.OnOneNode():
		return errs.InvalidKey("node", "node is only for a folder that is not shared")
	}
	return nil
}

func validateVariable(what, value string) error {
	switch length := clearLength(value); {
	case length == 0:
		return errs.Errorf(errs.Invalid, "%s is empty", what)
	case length > MaxMapSize:
		return errs.Errorf(errs.Invalid, "%s is over %d bytes long", what, MaxMapSize)
	case value == Redacted:
		return errs.Errorf(errs.Invalid, "%s is %q, which is how a secret is hidden: give the real one", what, Redacted)
	case !IsSealed(value) && strings.Contains(value, "\x00"):
		return errs.Errorf(errs.Invalid, "%s holds a zero byte", what)
	}
	return nil
}

// validateURL does not quote the URL, which may hold a password.
func (r *Repository) validateURL() error {
	bad := func(why string) error { return errs.Errorf(errs.Invalid, "url %s", why) }
	backend, rest := r.Backend()
	switch {
	case len(r.URL) > maxExternalID || ValidateText("url", r.URL) != nil || strings.Contains(r.URL, "${"):
		return bad("is too long, or holds a control character or ${")
	case !slices.Contains(backends, backend) || rest == "":
		return bad("must be a folder's absolute path, or start with s3:, b2:, azure:, gs:, swift:, rest:, sftp: or rclone:")
	case backend == BackendFolder && (!path.IsAbs(rest) || r.Folder() == "/"):
		return bad("must be the absolute path of a folder other than /")
	case backend == BackendSFTP && (!sftpTarget.MatchString(rest) || holdsPassword(rest)):
		return bad("must be sftp:USER@HOST:/PATH, or sftp://USER@HOST:PORT//PATH")
	case backend == BackendRclone && !rcloneTarget.MatchString(rest):
		return bad("must be rclone:REMOTE:PATH, with a remote from the nodes' rclone.conf")
	case backend == BackendFolder || r.UsesLogins():
		return nil
	}
	if strings.Contains(rest, "@") {
		return bad("cannot hold a login, since it is shown: put that in env, as RESTIC_REST_USERNAME and RESTIC_REST_PASSWORD for rest:")
	}
	if address, err := url.Parse(rest); backend == BackendREST && (err != nil || address.Scheme != "http" && address.Scheme != "https") {
		return bad("must be rest:https://HOST/PATH, or the same with http")
	}
	return nil
}

func holdsPassword(target string) bool {
	login, _, found := strings.Cut(target, "@")
	return found && strings.Contains(login, ":")
}

// Blocker returns a user for which a copier of the kind has to wait, or nil.
func (r *Repository) Blocker(kind CopyKind, now time.Time) *RepositoryUser {
	for _, user := range r.Users {
		if lost := !user.Until.IsZero(); lost && (!now.Before(user.Until) || kind.Reads()) {
			continue
		}
		// Two that initialised it at once would each write a key of their own.
		if kind == CopyForget || user.Kind == CopyForget || r.ID == "" {
			return &user
		}
	}
	return nil
}

// WithUser returns the repository with a copier at work in it.
func (r *Repository) WithUser(alloc AllocID, kind CopyKind, now time.Time) *Repository {
	next := *r
	next.Users = slices.DeleteFunc(slices.Clone(r.Users), func(u RepositoryUser) bool { return !u.Until.IsZero() && !now.Before(u.Until) })
	next.Users = append(next.Users, RepositoryUser{Alloc: alloc, Kind: kind})
	return &next
}

// WithoutUser returns the repository once a copier has ended. One that was lost may go on for a while.
func (r *Repository) WithoutUser(alloc AllocID, lost bool, now time.Time) *Repository {
	i := slices.IndexFunc(r.Users, func(u RepositoryUser) bool { return u.Alloc == alloc && u.Until.IsZero() })
	if i < 0 {
		return r
	}
	next := *r
	if next.Users = slices.Clone(r.Users); lost && !r.Users[i].Kind.Reads() {
		next.Users[i].Until = now.Add(CopierLease + CopierLease/4)
	} else {
		next.Users = slices.Delete(next.Users, i, i+1)
	}
	return &next
}

// CheckRenewal refuses what only a new apply may change: the password, which restic would not know, and which files and hosts are used.
func (r *Repository) CheckRenewal(next Secrets) error {
	for _, name := range slices.Sorted(maps.Keys(next)) {
		steers := slices.Contains(fileVariables, name) || steeringVariable.MatchString(name)
		switch {
		case next[name] == r.Secrets()[name]:
		case name == PasswordKey && r.ID != "":
			return errs.Errorf(errs.Invalid, "it has another password: give restic that with `restic key add`, and then apply the repository's file again")
		case steers:
			return errs.Errorf(errs.Invalid, "it has another %s, which takes applying the repository's file again", name)
		}
	}
	return nil
}
