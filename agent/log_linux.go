package agent

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/parse/agentconfig"
)

// logOutput writes to the agent's output and to its log file, if it has one.
type logOutput struct {
	console io.Writer

	mu   sync.Mutex
	file *os.File
}

// Write reports no error: one full disk or closed pipe must not silence the other output.
func (o *logOutput) Write(line []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, _ = o.console.Write(line)
	if o.file != nil {
		_, _ = o.file.Write(line)
	}
	return len(line), nil
}

// open switches to the file at path, or to none. As in Nomad, a folder stands for a file in it.
func (o *logOutput) open(path string) (err error) {
	var file *os.File
	if path != "" {
		if info, err := os.Stat(path); strings.HasSuffix(path, "/") || err == nil && info.IsDir() {
			path = filepath.Join(path, "pannier.log")
		}
		if err = os.MkdirAll(filepath.Dir(path), 0o711); err == nil { // it may be the data folder
			file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		}
		if err != nil {
			return fmt.Errorf("log_file: %w", err)
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.file != nil {
		err = o.file.Close()
	}
	o.file = file
	return err
}

func newLogger(config *agentconfig.Config, output io.Writer) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Level: hclog.LevelFromString(config.LogLevel), JSONFormat: config.LogJSON, Output: output})
}
