package jobspec

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/pannier-io/pannier/parse/conf"
)

// Costs are roughly bytes of memory. Without a bound, ten lines of loops or of
// doubling strings would use up the machine that parses them.
const (
	totalBudget    = 16 << 20
	maxValueCost   = 4 << 20
	valueCost      = 32
	blockCost      = 128
	diagnosticCost = 2048

	// maxExponent is, in bits, that of the largest float64.
	maxExponent = 1024
)

// budget is what a file may still spend on evaluation.
type budget struct{ left int }

func (b *budget) spent() bool { return b.left < 0 }

func (b *budget) spend(cost int) bool {
	b.left = max(b.left-cost, -1)
	return !b.spent()
}

// spendOnValue pays for a value that has been made.
func (b *budget) spendOnValue(v cty.Value) bool {
	cost := costOf(v, 0)
	if cost > maxValueCost {
		cost = totalBudget
	}
	return b.spend(cost)
}

func tooCostly(at hcl.Range, key string) error {
	return posOf(at).Errorf("%s: the file computes too much: a value is too large or too deep, or loops run too long", key)
}

// costOf returns the cost of a value. It stops counting once past maxValueCost.
func costOf(v cty.Value, depth int) int {
	cost := valueCost
	switch {
	case depth > conf.MaxDepth:
		return totalBudget
	case v.IsNull() || !v.IsKnown():
	case v.Type() == cty.String:
		cost += len(v.AsString())
	case v.Type() == cty.Number:
		n := v.AsBigFloat()
		if exponent := n.MantExp(nil); n.IsInf() || max(exponent, -exponent) > maxExponent {
			return totalBudget
		}
	case v.CanIterateElements():
		// Finding one type for the members of these compares each with every other.
		if v.Type().IsTupleType() || v.Type().IsObjectType() {
			cost += v.LengthInt() * v.LengthInt() / 16
		}
		for key, item := range v.Elements() {
			if key.Type() == cty.String && key.IsKnown() && !key.IsNull() {
				cost += len(key.AsString())
			}
			if cost += costOf(item, depth+1); cost > maxValueCost {
				break
			}
		}
	}
	return cost
}

var (
	hugeNumber = regexp.MustCompile(`^[-+]?[\d.]+[eEpP][-+]?\d{6,}$`)
	formatVerb = regexp.MustCompile(`%[-+# 0]*(\d*)\.?(\d*)(?:\[\d+\])?([a-zA-Z]?)`)
)

// holdsHugeNumber finds text such as "1e999999999", whose digits would fill the memory.
func holdsHugeNumber(v cty.Value) bool {
	for _, part := range cty.DeepValues(v) {
		if hugeNumber.MatchString(textOf(part)) {
			return true
		}
	}
	return false
}

func textOf(v cty.Value) string {
	if v.Type() != cty.String || v.IsNull() || !v.IsKnown() {
		return ""
	}
	return v.AsString()
}

func lengthOf(v cty.Value) float64 {
	if v.IsNull() || !v.IsKnown() || !v.CanIterateElements() {
		return float64(len(textOf(v)))
	}
	return float64(v.LengthInt())
}

// estimates bound, before the call, the cost of the functions whose result or
// work can be far larger than their arguments.
var estimates = map[string]func(args []cty.Value) float64{
	"distinct":      func(a []cty.Value) float64 { return lengthOf(a[0]) * float64(costOf(a[0], 0)) },
	"csvdecode":     func(a []cty.Value) float64 { return csvCost(textOf(a[0])) },
	"format":        formatCost,
	"formatlist":    func(a []cty.Value) float64 { return formatCost(a) * (1 + elements(a[1:])) },
	"indent":        indentCost,
	"join":          func(a []cty.Value) float64 { return lengthOf(a[0]) * elements(a[1:]) },
	"regex":         func(a []cty.Value) float64 { return regexCost(a[0], a[1], false) },
	"regexall":      func(a []cty.Value) float64 { return regexCost(a[0], a[1], true) + valueCost*lengthOf(a[1]) },
	"regex_replace": func(a []cty.Value) float64 { return regexCost(a[1], a[0], true) + lengthOf(a[0])*lengthOf(a[2]) },
	"replace": func(a []cty.Value) float64 {
		return float64(strings.Count(textOf(a[0]), textOf(a[1]))) * lengthOf(a[2])
	},
	"setproduct": func(args []cty.Value) float64 {
		cost := float64(valueCost * len(args))
		for _, arg := range args {
			cost *= max(lengthOf(arg), 1)
		}
		return cost
	},
}

func elements(lists []cty.Value) (n float64) {
	for _, list := range lists {
		if list.Type() != cty.String {
			n += lengthOf(list)
		}
	}
	return n
}

// csvCost counts the header once for each row, as it becomes the row's keys.
func csvCost(text string) float64 {
	header, rows, _ := strings.Cut(text, "\n")
	return float64(len(header)) * float64(strings.Count(rows, "\n"))
}

func indentCost(args []cty.Value) float64 {
	spaces, _ := args[0].AsBigFloat().Float64()
	return spaces * float64(1+strings.Count(textOf(args[1]), "\n"))
}

func formatCost(args []cty.Value) (cost float64) {
	largest, huge := 0, false
	for _, arg := range args[1:] {
		largest, huge = max(largest, costOf(arg, 0)), huge || holdsHugeNumber(arg)
	}
	for _, verb := range formatVerb.FindAllStringSubmatch(textOf(args[0]), -1) {
		if huge && !strings.ContainsAny(verb[3], "sqv") {
			return totalBudget
		}
		width, _ := strconv.ParseFloat("0"+verb[1], 64)
		precision, _ := strconv.ParseFloat("0"+verb[2], 64)
		cost += width + precision + float64(largest)
	}
	return cost + lengthOf(args[0])
}
