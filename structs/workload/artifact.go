package workload

import (
	"cmp"
	"encoding/hex"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/tmpl"
)

// ArtifactMode says what an artifact's destination is.
type ArtifactMode string

// The modes. With ArtifactAny it is a folder, which a single file goes into.
const (
	ArtifactAny  ArtifactMode = "any"
	ArtifactFile ArtifactMode = "file"
	ArtifactDir  ArtifactMode = "dir"
)

// Artifact is downloaded before its task first starts. The node fills in each ${…} in it.
type Artifact struct {
	// Source is as go-getter spells it, and Options add to its query.
	Source           string
	Options, Headers map[string]string
	Destination      string
	Mode             ArtifactMode
	Insecure         bool
	// Chown gives the files to the task's user.
	Chown bool
}

var (
	sourceKind = regexp.MustCompile(`^([A-Za-z0-9]+):(:|//)`)
	// gitSource matches the sources that name no scheme.
	gitSource = regexp.MustCompile(`^(github\.com/|gitlab\.com/|[\w.-]+@[\w.-]+:)`)
)

// Path returns the destination as tmpl.Destination does, but it may be one of the task's folders.
func (a Artifact) Path() (string, error) {
	inside, err := tmpl.Destination(a.Destination + "/x")
	if err == nil && a.Mode == ArtifactFile {
		_, err = tmpl.Destination(a.Destination)
	}
	if err != nil {
		return "", errs.InvalidKey("destination", `destination %.140q is not in the task's folder or, with mode = "file", names no file`, a.Destination)
	}
	return path.Dir(inside), nil
}

// Title is the source without what may be secret in it.
func (a Artifact) Title() string {
	source, _, _ := strings.Cut(a.Source, "?")
	if scheme, rest, found := strings.Cut(source, "://"); found {
		return scheme + "://" + rest[strings.LastIndex(rest, "@")+1:]
	}
	return source
}

// Validate passes over a source that begins with a ${…}.
func (a Artifact) Validate() error {
	_, badPath := a.Path()
	return cmp.Or(
		errs.AtKey("source", a.validateSource()), errs.AtKey("options", validateChecksum(a.Options["checksum"])), badPath, oneOf("mode", a.Mode, ArtifactAny, ArtifactFile, ArtifactDir),
		validateVariables("options", a.Options), validateVariables("headers", a.Headers),
	)
}

func (a Artifact) validateSource() error {
	switch kind := sourceKind.FindStringSubmatch(a.Source); {
	case len(a.Source) > maxValueLength || structs.ValidateText("", a.Source) != nil:
		return errs.Errorf(errs.Invalid, "source is too long, or holds a control character")
	case strings.HasPrefix(a.Source, "${"), gitSource.MatchString(a.Source), kind != nil && slices.Contains([]string{"http", "https", "git", "ssh"}, kind[1]):
		return nil
	}
	return errs.Errorf(errs.Invalid, "source must be an http or https URL, or a git repository; for an object in a bucket, give its https URL, presigned if need be")
}

// sumKinds go by the length in bytes.
var sumKinds = map[int]string{16: "md5", 20: "sha1", 32: "sha256", 64: "sha512"}

// validateChecksum passes what go-getter takes: a file of sums, or a sum whose kind may be left out.
func validateChecksum(sum string) error {
	kind, digits, named := strings.Cut(strings.ToLower(sum), ":")
	if !named {
		digits = kind
	}
	raw, err := hex.DecodeString(digits)
	if fitting := sumKinds[len(raw)]; sum == "" || kind == "file" || strings.Contains(sum, "${") || err == nil && fitting != "" && (!named || kind == fitting) {
		return nil
	}
	return errs.Errorf(errs.Invalid, "checksum %.140q is not md5:, sha1:, sha256: or sha512: and a sum of that length, or file: and a URL", sum)
}

func validateArtifacts(all []Artifact) error {
	return eachNumbered("artifact", all, Artifact.Title, Artifact.Validate)
}
