package workload

import (
	"cmp"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// These are low, as each spread is worked out for every node at every placement.
const maxSpreads, maxSpreadAttribute = 16, 512

// Spread is a wish to share a group's allocations out among the values of a node attribute. With no targets, evenly.
type Spread struct {
	Attribute string
	Weight    int
	Targets   []SpreadTarget
}

// SpreadTarget is the share of one value. The values with none, or the target "*", share what is left.
type SpreadTarget struct {
	Value   string
	Percent int
}

const otherValues = "*"

// Scorer returns how much one more allocation is wanted at a value, from -1 to 1.
// placed counts the allocations at each value, and the group has count in all.
func (s Spread) Scorer(placed map[string]int, count int) func(value string) float64 {
	if len(s.Targets) == 0 {
		most := 1
		for _, n := range placed {
			most = max(most, n)
		}
		return func(value string) float64 { return 1 - 2*float64(placed[value])/float64(most) }
	}
	percents, percentLeft, placedLeft := map[string]int{}, 100, 0
	for _, target := range s.Targets {
		if target.Value != otherValues {
			percents[target.Value], percentLeft = target.Percent, percentLeft-target.Percent
		}
	}
	for value, n := range placed {
		if _, named := percents[value]; !named {
			placedLeft += n
		}
	}
	return func(value string) float64 {
		percent, named := percents[value]
		have := placed[value]
		if !named {
			percent, have = percentLeft, placedLeft
		}
		if percent*count == 0 {
			return -1
		}
		return max(-1, 1-float64(100*have)/float64(percent*count))
	}
}

func validateSpreads(spreads []Spread) error {
	for i, spread := range spreads {
		if err := spread.validate(); err != nil {
			return errs.Under(errs.Key{Name: "spread", Nth: i + 1}, "spread: ", err)
		}
	}
	return countInRange("spreads", len(spreads), 0, maxSpreads)
}

func (s Spread) validate() error {
	if s.Attribute == "" {
		return errs.Errorf(errs.Invalid, "attribute is required")
	}
	if len(s.Attribute) > maxSpreadAttribute {
		return errs.InvalidKey("attribute", "attribute is %d bytes long; the limit is %d", len(s.Attribute), maxSpreadAttribute)
	}
	if err := cmp.Or(validateOperand("attribute", s.Attribute), inRange("weight", s.Weight, 0, 100), countInRange("targets", len(s.Targets), 0, maxBlocks)); err != nil {
		return err
	}
	sum := 0
	for i, target := range s.Targets {
		at := errs.Key{Name: "target", Label: target.Value}
		if slices.ContainsFunc(s.Targets[:i], func(other SpreadTarget) bool { return other.Value == target.Value }) {
			return errs.Under(at, "", errs.Errorf(errs.Invalid, "target %.140q is given twice", target.Value))
		}
		if err := cmp.Or(structs.ValidateName("target", target.Value), inRange("percent", target.Percent, 0, 100)); err != nil {
			return errs.Under(at, "", err)
		}
		sum += target.Percent
	}
	if sum > 100 {
		return errs.Errorf(errs.Invalid, "the targets add up to %d percent, which is more than 100", sum)
	}
	return nil
}
