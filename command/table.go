package command

import (
	"cmp"
	"strings"
	"unicode/utf8"
)

const none = "<none>"

// table is rows of cells, printed in aligned columns.
type table [][]string

func newTable(headings ...string) *table { return &table{headings} }

func (t *table) add(cells ...string) { *t = append(*t, cells) }

// addIf adds a row of fields only if it has a value.
func (t *table) addIf(name, value string) {
	if value != "" {
		t.add(name, value)
	}
}

func (t *table) lines(gap string) []string {
	var widths []int
	for _, row := range *t {
		for i, cell := range row {
			row[i] = escape(cmp.Or(cell, none))
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
		}
	}
	var lines []string
	for _, row := range *t {
		var b strings.Builder
		for i, cell := range row[:len(row)-1] {
			b.WriteString(cell + strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell)) + gap)
		}
		lines = append(lines, strings.TrimRight(b.String()+row[len(row)-1], " "))
	}
	return lines
}

// table prints the rows under their headings, or else the words for no rows.
func (c console) table(t *table, empty string) {
	if len(*t) == 1 {
		c.say("%s", empty)
		return
	}
	for _, line := range t.lines("  ") {
		c.say("%s", line)
	}
}

// section prints a table under a title, unless it has no rows.
func (c console) section(title string, t *table) {
	if len(*t) > 1 {
		c.heading("%s", title)
		c.table(t, "")
	}
}

// fields prints rows of a name and a value.
func (c console) fields(t *table) {
	for _, line := range t.lines(" = ") {
		c.say("%s", line)
	}
}

// mapSection prints a map under a title, unless it is empty.
func (c console) mapSection(title string, values map[string]string) {
	if len(values) == 0 {
		return
	}
	var t table
	for key, value := range sorted(values) {
		t.add(key, value)
	}
	c.heading("%s", title)
	c.fields(&t)
}
