package command

import (
	"cmp"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/pannier-io/pannier/api"
)

var allocFS = &spec{
	name:    "alloc fs",
	aliases: []string{"fs"},
	args:    "ALLOC [NAME]",
	summary: "List a folder of an allocation, or print a file",
	about: "NAME is a path from the allocation's folder, which holds alloc/ and a folder for each task. " +
		"A file is passed on exactly as it is. Secrets and the contents of volumes are never shown.",
	examples: []string{"alloc fs 9d3e71b5", "alloc fs -job db postgres/local/postgresql.conf", "alloc fs -tail -f 9d3e71b5 alloc/data/app.log"},
	setup: func(f *flags) action {
		choice, tail := f.allocChoice(), f.tail("Wait for more, until the file is deleted or replaced.")
		stat := f.Bool("stat", false, "Describe the file or folder itself.")
		exact := f.Bool("H", false, "Give sizes in bytes.")
		verbose := f.Bool("verbose", false, "Say which allocation is read, on standard error.")
		return func(c *call, args []string) error {
			if err := tail.check(f); err != nil {
				return err
			}
			c, alloc, err := choice.find(c, args[0])
			if err != nil {
				return err
			}
			if *verbose {
				c.note("Allocation %s (%s) on node %s", alloc.ID, alloc.Name, alloc.NodeName)
			}
			name := cmp.Or(strings.Join(args[1:], ""), "/")
			info, err := c.api.StatFile(c.ctx, alloc.ID, name)
			switch {
			case err != nil:
				return err
			case *stat:
				t := newTable("Mode", "Size", "Modified Time", "Content Type", "Name")
				t.add(info.FileMode, fileSize(info, *exact), formatTime(info.ModTime), info.ContentType, fileName(info))
				c.table(t, "")
				return nil
			case info.IsDir:
				return c.listFiles(alloc.ID, name, *exact)
			}
			return tail.copy(c.env.Stdout, func(part api.ReadRange, w io.Writer) error { return c.api.ReadFile(c.ctx, alloc.ID, name, part, w) })
		}
	},
}

func (c *call) listFiles(allocID, folder string, exact bool) error {
	files, err := c.api.ListFiles(c.ctx, allocID, folder)
	if err != nil {
		return err
	}
	t := newTable("Mode", "Size", "Modified Time", "Name")
	for _, info := range files {
		t.add(info.FileMode, fileSize(info, exact), formatTime(info.ModTime), fileName(info))
	}
	c.table(t, "No files")
	return nil
}

func fileSize(info *api.FileInfo, exact bool) string {
	if exact {
		return str(info.Size)
	}
	return humanize.IBytes(uint64(info.Size))
}

func fileName(info *api.FileInfo) string {
	if info.IsDir && info.Name != "/" {
		return info.Name + "/"
	}
	return info.Name
}
