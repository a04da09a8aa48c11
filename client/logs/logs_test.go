package logs

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"
)

func newWriter(t *testing.T, path string, rotation Rotation) *Writer {
	dir, err := OpenDir(path)
	must.NoError(t, err)
	w, err := NewWriter(dir, "web", Stdout, rotation)
	must.NoError(t, err)
	t.Cleanup(func() {
		must.NoError(t, w.Close())
		must.NoError(t, dir.Close())
	})
	return w
}

func write(t *testing.T, w io.Writer, text string) {
	n, err := io.WriteString(w, text)
	must.NoError(t, err)
	must.Eq(t, len(text), n)
}

func read(ctx context.Context, query Query) (string, error) {
	var text strings.Builder
	query.Task, query.Stream = "web", Stdout
	err := Read(ctx, query, func(chunk Chunk) error {
		_, err := text.Write(chunk.Data)
		return err
	})
	return text.String(), err
}

func TestRotationKeepsTheNewestFilesAndWholeLines(t *testing.T) {
	dir, rotation := t.TempDir(), Rotation{MaxFiles: 3, MaxFileSize: 8}
	write(t, newWriter(t, dir, rotation), "one\ntwo\nthree\nfour\n")
	write(t, newWriter(t, dir, rotation), "a very long line")

	files := map[string]string{}
	must.NoError(t, Read(t.Context(), Query{Dir: dir, Task: "web", Stream: Stdout}, func(chunk Chunk) error {
		files[chunk.File] += string(chunk.Data)
		must.EqOp(t, int64(len(files[chunk.File])), chunk.Offset)
		return nil
	}))
	must.Eq(t, map[string]string{"web.stdout.2": "four\na v", "web.stdout.3": "ery long", "web.stdout.4": " line"}, files)
}

func TestOffsetsCountAcrossFiles(t *testing.T) {
	const text = "0123456789abcdefghijklmnopqrstuvwxyz"
	dir := t.TempDir()
	write(t, newWriter(t, dir, Rotation{MaxFiles: 20, MaxFileSize: 3}), text)
	for offset := range len(text) + 3 {
		within := min(offset, len(text))
		fromStart, err := read(t.Context(), Query{Dir: dir, Offset: int64(offset)})
		must.NoError(t, err)
		must.Eq(t, text[within:], fromStart)
		fromEnd, err := read(t.Context(), Query{Dir: dir, Offset: int64(offset), FromEnd: true})
		must.NoError(t, err)
		must.Eq(t, text[len(text)-within:], fromEnd)
	}
}

func TestFollowCrossesRotationsAndReadsToTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, done, result := t.TempDir(), make(chan struct{}), make(chan string)
		w := newWriter(t, dir, Rotation{MaxFileSize: 4})
		write(t, w, "before")
		go func() {
			text, _ := read(t.Context(), Query{Dir: dir, FromEnd: true, Follow: true, Done: done})
			result <- text
		}()
		synctest.Wait()
		write(t, w, "and the last words")
		close(done)
		must.Eq(t, "and the last words", <-result)
	})
}

func TestFollowEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		write(t, newWriter(t, dir, Rotation{}), "hello")
		ctx, cancel := context.WithTimeout(t.Context(), 10*followInterval)
		defer cancel()
		text, err := read(ctx, Query{Dir: dir, Follow: true})
		must.ErrorIs(t, err, context.DeadlineExceeded)
		must.Eq(t, "hello", text)
	})
}

func TestNoLogYet(t *testing.T) {
	_, err := read(t.Context(), Query{Dir: t.TempDir()})
	must.ErrorIs(t, err, fs.ErrNotExist)
}

func TestOnlyRegularFilesInTheFolderAreUsed(t *testing.T) {
	elsewhere := t.TempDir()
	write(t, newWriter(t, elsewhere, Rotation{}), "private")
	linkedFile, fifo, linkedDir := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "logs")
	must.NoError(t, os.Symlink(filepath.Join(elsewhere, "web.stdout.0"), filepath.Join(linkedFile, "web.stdout.0")))
	must.NoError(t, unix.Mkfifo(filepath.Join(fifo, "web.stdout.0"), 0o600))
	must.NoError(t, os.Symlink(elsewhere, linkedDir))

	for _, path := range []string{linkedFile, fifo, linkedDir} {
		_, err := read(t.Context(), Query{Dir: path})
		must.Error(t, err)
		dir, err := OpenDir(path)
		if err == nil {
			_, err = NewWriter(dir, "web", Stdout, Rotation{})
			must.NoError(t, dir.Close())
		}
		must.Error(t, err)
	}
	must.ErrorContains(t, Read(t.Context(), Query{Dir: elsewhere, Task: "../web", Stream: Stdout}, nil), "slash")
}
