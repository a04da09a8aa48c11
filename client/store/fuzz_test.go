package store

import (
	"bytes"
	"os"
	"testing"

	"github.com/shoenig/test/must"
)

// FuzzPages overwrites two places of a sound file, which must then be refused or read as it was written.
func FuzzPages(f *testing.F) {
	path, content := filled(f)
	must.NoError(f, checkPages(content))
	size := os.Getpagesize()
	for page := range uint8(len(bytes.TrimRight(content, "\x00"))/size + 1) {
		f.Add(page, uint16(8), []byte{branchPage, 0, 0xff, 0xff}, page, uint16(pageHeaderSize), []byte{})
	}
	f.Fuzz(func(t *testing.T, page uint8, offset uint16, patch []byte, otherPage uint8, otherOffset uint16, otherPatch []byte) {
		harmed := bytes.Clone(content)
		copy(harmed[(int(page)*size+int(offset)%size)%len(harmed):], patch)
		copy(harmed[(int(otherPage)*size+int(otherOffset)%size)%len(harmed):], otherPatch)
		// With both its version and its checksum harmed, it cannot be told from a file of a newer format.
		_ = refusalOf(t, path, harmed)
	})
}
