package restic

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// exitIncomplete is a backup that has left something out. It is the only exit code that every version has for one cause.
	exitIncomplete = 3
	keptLines      = 40
	maxQuoted      = 400
)

// complaints are the first and the last of what restic wrote to its standard error.
type complaints struct {
	lines []string
	// skipped is true once a restore has left a file out.
	skipped bool
}

func (c *complaints) add(line string) {
	if len(c.lines) == keptLines {
		c.lines = slices.Delete(c.lines, keptLines/2, keptLines/2+1)
	}
	c.lines = append(c.lines, line)
	c.skipped = c.skipped || strings.HasPrefix(line, "ignoring error for ")
}

// find returns the first line that matches, or "".
func (c *complaints) find(pattern *regexp.Regexp) string {
	if i := slices.IndexFunc(c.lines, pattern.MatchString); i >= 0 {
		return errs.Shorten(strings.TrimPrefix(c.lines[i], "Fatal: "), maxQuoted)
	}
	return ""
}

// plainText words a line that may be one of restic's errors in JSON, whose shape depends on the version.
func plainText(line []byte) string {
	var parsed struct {
		Message, Item string
		Error         struct {
			Message string
			Err     json.RawMessage
		}
	}
	if json.Unmarshal(line, &parsed) != nil {
		return oneLine(string(line))
	}
	if parsed.Item == "" {
		return oneLine(cmp.Or(parsed.Message, parsed.Error.Message, string(line)))
	}
	var number syscall.Errno
	if json.Unmarshal(parsed.Error.Err, &number) == nil {
		parsed.Error.Message = number.Error()
	}
	return oneLine(fmt.Sprintf("cannot read %s: %s", parsed.Item, cmp.Or(parsed.Error.Message, "restic gives no reason")))
}

func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool { return r <= ' ' || r == 0x7f }), " ")
}

// restic has only its words to tell causes apart. These are those of versions 0.14 to 0.18.
var (
	saysUnread   = regexp.MustCompile(`^cannot read |^error: |does not exist, skipping`)
	saysPassword = regexp.MustCompile(`wrong password or no key found`)
	saysLocked   = regexp.MustCompile(`repository is already locked|invalid lock file`)
	saysMissing  = regexp.MustCompile(`repository does not exist|unable to open config file.*(no such file or directory|does not exist|doesn't exist|Not Found|NotFound)`)
	saysUnopened = regexp.MustCompile(`unable to open (config file|repo)|create repository at`)
	saysFull     = regexp.MustCompile(`(?i)no space left on device|quota ?exceeded|insufficient storage|storage ?full|minimum free d\w+ threshold|cap.exceeded`)
	saysNoSuch   = regexp.MustCompile(`no snapshot found`)
	saysDamaged  = regexp.MustCompile(`ciphertext verification failed|(invalid|wrong) data returned|does not match|not found in (repo|index|snapshot)|is damaged|` +
		`too short|<(data|index|snapshot)/\w+>.*(no such file|not exist|unexpected EOF)|StreamPack|packs from index missing`)
	saysDiffers = regexp.MustCompile(`Unexpected content in|Invalid file size for`)
	saysNetwork = regexp.MustCompile(`connection (refused|reset)|no such host|i/o timeout|is unreachable|no route to host|Access Denied|x509|ssh command exited`)
	saysFatal   = regexp.MustCompile(`^Fatal: |^ignoring error for `)
	saysAny     = regexp.MustCompile(`.`)
)

// failure names the cause of a run that has failed.
func (r *Repository) failure(c call, state *os.ProcessState, said *complaints) error {
	name := r.config.Name
	if state.ExitCode() == exitIncomplete {
		return errs.Failed(errs.ReasonUnreadable, "restic could not read everything: %s", cmp.Or(said.find(saysUnread), said.find(saysAny)))
	}
	switch line := said.find(saysFull); {
	case line == "":
	case strings.Contains(line, r.scratch):
		return errs.Failed("", "the disk that has restic's temporary files is full: %s", line)
	case c.fills:
		return errs.Failed(errs.ReasonVolumeFull, "the volume is too small for the backup: %s", line)
	default:
		return errs.Failed(errs.ReasonRepositoryFull, "repository %q is full: %s", name, line)
	}
	for _, cause := range []struct {
		says   *regexp.Regexp
		reason errs.Reason
		words  string
	}{
		{saysPassword, errs.ReasonWrongPassword, "the password of repository %q is wrong: %s"},
		{saysLocked, errs.ReasonRepositoryLocked, "another program has locked repository %q; if none is at work, run `restic unlock --remove-all`: %s"},
		{saysMissing, errs.ReasonRepositoryMissing, "there is no repository %q at its URL: %s"},
		{saysUnopened, errs.ReasonRepositoryUnreachable, "repository %q cannot be reached: %s"},
		{saysDiffers, errs.ReasonDiffers, "what was restored from repository %q differs from the backup: %s"},
		{saysNetwork, errs.ReasonRepositoryUnreachable, "repository %q cannot be reached: %s"},
		{saysDamaged, errs.ReasonDamaged, "repository %q is damaged, and `restic check --read-data` says how far: %s"},
		{saysNoSuch, errs.ReasonNoBackup, "repository %q lacks a snapshot: %s"},
	} {
		if line := said.find(cause.says); line != "" {
			return errs.Failed(cause.reason, cause.words, name, line)
		}
	}
	return errs.Failed("", "restic %s failed in repository %q: %s", c.args[0], name, cmp.Or(said.find(saysFatal), said.find(saysAny), state.String()))
}
