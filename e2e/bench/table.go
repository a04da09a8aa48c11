//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// table has a row for each figure. Figures go into the column that was added last.
type table struct {
	columns, rows []string
	cells         map[[2]string]float64
}

func (t *table) addColumn(name string) { t.columns = append(t.columns, name) }

func (t *table) set(row string, value float64) {
	if t.cells == nil {
		t.cells = map[[2]string]float64{}
	}
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	column := t.columns[len(t.columns)-1]
	t.cells[[2]string{row, column}] = value
	fmt.Fprintf(os.Stderr, "%s: %s: %s\n", column, row, t.text(row, column))
}

func (t *table) text(row, column string) string {
	switch value, known := t.cells[[2]string{row, column}]; {
	case !known:
		return ""
	case value >= 100:
		return fmt.Sprintf("%.0f", value)
	default:
		return fmt.Sprintf("%.3g", value)
	}
}

// addRatios adds a column with the second over the first.
func (t *table) addRatios() {
	t.addColumn("ratio")
	for _, row := range t.rows {
		if first := t.cells[[2]string{row, t.columns[0]}]; first != 0 {
			t.set(row, t.cells[[2]string{row, t.columns[1]}]/first)
		}
	}
}

func (t *table) print(out io.Writer) {
	if len(t.rows) == 0 {
		return
	}
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(w, "\n\t%s\n", strings.Join(t.columns, "\t"))
	for _, row := range t.rows {
		fmt.Fprint(w, row)
		for _, column := range t.columns {
			fmt.Fprint(w, "\t", t.text(row, column))
		}
		fmt.Fprintln(w)
	}
	_ = w.Flush() // nothing is left to report it to
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

func median(values []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// timeEach returns how long each of count calls took.
func timeEach(count int, call func(i int) error) ([]time.Duration, error) {
	times := make([]time.Duration, count)
	for i := range times {
		began := time.Now()
		if err := call(i); err != nil {
			return nil, err
		}
		times[i] = time.Since(began)
	}
	return times, nil
}
