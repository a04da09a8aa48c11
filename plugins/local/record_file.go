//go:build linux

package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// An envelope names the format in which its kind of record last changed.
type envelope[T any] struct {
	Format int `json:"format"`
	Record T   `json:"record"`
}

func readRecord[T any](path string, newestFormat int) (*T, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var stored envelope[T]
	err = json.Unmarshal(text, &stored)
	switch {
	case stored.Format > newestFormat:
		return nil, refuse("the record %s has format %d, which needs a newer plugin", path, stored.Format)
	case err != nil || stored.Format < 1:
		return nil, fmt.Errorf("the record %s is damaged", path)
	}
	return &stored.Record, nil
}

// writeRecord is atomic and durable. Its caller keeps other writers out.
func writeRecord[T any](path string, format int, record *T) error {
	text, err := json.MarshalIndent(envelope[*T]{format, record}, "", "  ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", text, 0o600); err != nil {
		return err
	}
	if err := syncPath(path + ".new"); err != nil {
		return err
	}
	if err := os.Rename(path+".new", path); err != nil {
		return err
	}
	return syncPath(filepath.Dir(path))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
