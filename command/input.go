package command

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/pannier-io/pannier/parse/conf"
)

// read returns a file's content, and its name for messages. "-" is standard input.
func (c *call) read(path string) (name string, content []byte, err error) {
	if path != "-" {
		content, err = conf.ReadFile(path)
		return path, content, err
	}
	// The parsers refuse the one byte too many.
	content, err = io.ReadAll(io.LimitReader(c.env.Stdin, conf.MaxSize+1))
	return "<stdin>", content, err
}

// confirm returns an error unless the user has said, or now says, yes.
func (c *call) confirm(yes bool, format string, args ...any) error {
	if yes {
		return nil
	}
	fmt.Fprint(c.err.raw, wrap(escape(fmt.Sprintf(format, args...)), ""), " [y/N] ")
	answer, err := bufio.NewReader(c.env.Stdin).ReadString('\n')
	if err != nil || c.err.columns == 0 {
		c.note("") // no terminal has echoed the end of the line
	}
	switch strings.ToLower(strings.TrimSpace(answer)) {
	case "y", "yes":
		return nil
	}
	if err != nil {
		return errors.New("there was no answer, so nothing was changed; -yes answers for a script")
	}
	return errors.New("nothing was changed")
}

// writeNew writes a file that must not exist yet.
func writeNew(path string, content []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists", path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
