package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func pagesOf(t *testing.T, dir string) []string {
	pages, err := filepath.Glob(filepath.Join(dir, "*.md"))
	must.NoError(t, err)
	must.SliceNotEmpty(t, pages)
	return pages
}

func prose(t *testing.T, page string) string {
	text, err := os.ReadFile(page)
	must.NoError(t, err)
	return codeBlock.ReplaceAllString(string(text), "")
}

// localLinks returns the targets of the links that stay inside the project.
func localLinks(text string) (targets []string) {
	for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
		if !strings.Contains(match[1], "://") {
			targets = append(targets, match[1])
		}
	}
	return targets
}

// anchors names the headings as GitHub does.
func anchors(text string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		base := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		name := base
		for n := 1; slices.Contains(names, name); n++ {
			name = fmt.Sprintf("%s-%d", base, n)
		}
		names = append(names, name)
	}
	return names
}

func TestLinksLeadToAFileAndAHeading(t *testing.T) {
	for _, page := range slices.Concat(pagesOf(t, "."), pagesOf(t, "docs")) {
		for _, target := range localLinks(prose(t, page)) {
			file, anchor, _ := strings.Cut(target, "#")
			if file == "" {
				file = filepath.Base(page)
			}
			file = filepath.Join(filepath.Dir(page), file)
			if _, err := os.Stat(file); err != nil {
				t.Errorf("%s links to %s: %v", page, target, err)
			} else if anchor != "" && !slices.Contains(anchors(prose(t, file)), anchor) {
				t.Errorf("%s links to %s: no such heading", page, target)
			}
		}
	}
}

func TestReadmeLinksToEveryPage(t *testing.T) {
	listed := localLinks(prose(t, "README.md"))
	for _, page := range pagesOf(t, "docs") {
		test.SliceContains(t, listed, page)
	}
}
