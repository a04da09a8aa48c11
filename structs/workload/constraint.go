package workload

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Operator compares the two sides of a constraint, in Nomad's spelling.
type Operator string

// Constraint limits the nodes that an allocation may run on.
type Constraint struct {
	Attribute string
	Operator  Operator
	Value     string
}

// Affinity is a constraint that only weighs, from -100 to 100.
type Affinity struct {
	Constraint Constraint
	Weight     int
}

// The operators that judge a node by the job's other allocations, not by itself.
const (
	DistinctHosts    Operator = "distinct_hosts"
	DistinctProperty Operator = "distinct_property"
)

// NodeTest reports whether a node passes.
type NodeTest func(*structs.Node) bool

func (c Constraint) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", c.Attribute, c.Operator, c.Value))
}

// DistinctLimit returns how many allocations may share a node, or a value of the
// attribute. It is zero unless the constraint is a distinct one that is in force.
func (c Constraint) DistinctLimit() int {
	switch {
	case c.Operator == DistinctHosts && c.Value != "false", c.Operator == DistinctProperty && c.Value == "":
		return 1
	case c.Operator == DistinctProperty:
		limit, _ := strconv.Atoi(c.Value)
		return limit
	}
	return 0
}

// Compile returns the constraint's test of one node. Every node passes a distinct constraint.
// The job must have passed CheckConstraintsSize. The test is not safe for concurrent use.
func (c Constraint) Compile() (NodeTest, error) {
	switch c.Operator {
	case DistinctHosts, DistinctProperty:
		return func(*structs.Node) bool { return true }, nil
	case "is_set", "is_not_set":
		return func(n *structs.Node) bool {
			_, set := ResolveOn(n, c.Attribute)
			return set == (c.Operator == "is_set")
		}, nil
	}
	holds, err := c.relation()
	if err != nil {
		return nil, err
	}
	if c.Operator == "regexp" || c.Operator == "version" || c.Operator == "semver" || strings.HasPrefix(string(c.Operator), "set_") {
		holds = remembered(holds)
	}
	unequal := c.Operator == "!=" || c.Operator == "not"
	return func(n *structs.Node) bool {
		left, leftSet := ResolveOn(n, c.Attribute)
		right, rightSet := ResolveOn(n, c.Value)
		if !leftSet || !rightSet {
			return unequal && leftSet != rightSet
		}
		return holds(left, right)
	}, nil
}

type relation func(left, right string) bool

func (c Constraint) relation() (relation, error) {
	switch c.Operator {
	case "", "=", "==", "is":
		return func(left, right string) bool { return left == right }, nil
	case "!=", "not":
		return func(left, right string) bool { return left != right }, nil
	case "<", "<=", ">", ">=":
		return func(left, right string) bool { return orders[string(c.Operator)](compareText(left, right)) }, nil
	case "set_contains", "set_contains_all":
		return func(left, right string) bool { return countIn(left, right) == len(members(right)) }, nil
	case "set_contains_any":
		return func(left, right string) bool { return countIn(left, right) > 0 }, nil
	case "regexp":
		pattern, err := regexp.Compile(c.Value)
		return func(left, _ string) bool { return pattern.MatchString(left) }, err
	case "version":
		wanted, err := version.NewConstraint(c.Value)
		return func(left, _ string) bool {
			v, err := version.NewVersion(left)
			return err == nil && wanted.Check(v)
		}, err
	case "semver":
		return semverRelation(c.Value)
	}
	return nil, fmt.Errorf("operator %.140q is not one of =, !=, <, <=, >, >=, regexp, version, semver, set_contains, "+
		"set_contains_any, is_set, is_not_set, distinct_hosts and distinct_property", c.Operator)
}

// orders holds what each sign demands of a three-way comparison.
var orders = map[string]func(int) bool{
	"":   func(order int) bool { return order == 0 },
	"=":  func(order int) bool { return order == 0 },
	"!=": func(order int) bool { return order != 0 },
	"<":  func(order int) bool { return order < 0 },
	"<=": func(order int) bool { return order <= 0 },
	">":  func(order int) bool { return order > 0 },
	">=": func(order int) bool { return order >= 0 },
}

// compareText compares as numbers if both are, and as text otherwise.
func compareText(left, right string) int {
	l, leftErr := strconv.ParseFloat(left, 64)
	r, rightErr := strconv.ParseFloat(right, 64)
	if leftErr != nil || rightErr != nil {
		return strings.Compare(left, right)
	}
	return cmp.Compare(l, r)
}

func members(list string) []string {
	all := strings.Split(list, ",")
	for i := range all {
		all[i] = strings.TrimSpace(all[i])
	}
	return all
}

// countIn says how many members of the wanted list are in the set.
func countIn(set, wanted string) int {
	have := members(set)
	return len(slices.DeleteFunc(members(wanted), func(member string) bool { return !slices.Contains(have, member) }))
}

// semverRelation goes by precedence alone, so unlike "version" it lets a pre-release pass.
func semverRelation(clauses string) (relation, error) {
	var tests []func(*version.Version) bool
	for _, clause := range members(clauses) {
		number := strings.TrimLeft(clause, "<>=!")
		holds := orders[clause[:len(clause)-len(number)]]
		bound, err := version.NewSemver(strings.TrimSpace(number))
		if err != nil || holds == nil {
			return nil, fmt.Errorf(`%.140q is not a comparison such as ">= 1.2.0"`, clause)
		}
		tests = append(tests, func(v *version.Version) bool { return holds(v.Compare(bound)) })
	}
	return func(left, _ string) bool {
		v, err := version.NewSemver(left)
		return err == nil && !slices.ContainsFunc(tests, func(test func(*version.Version) bool) bool { return !test(v) })
	}, nil
}

// ResolveOn returns the node's value for a ${node.…}, ${attr.…} or ${meta.…}
// reference, and whether it has one. Other text stands for itself.
func ResolveOn(n *structs.Node, text string) (string, bool) {
	name, reference := nodeReference(text)
	if !reference {
		return text, true
	}
	if key, ok := strings.CutPrefix(name, "attr."); ok {
		value, set := n.Info.Attributes[key]
		return value, set
	}
	if key, ok := strings.CutPrefix(name, "meta."); ok {
		value, set := n.Info.Meta[key]
		return value, set
	}
	switch name {
	case "node.unique.id":
		return string(n.ID), true
	case "node.unique.name":
		return n.Info.Name, true
	case "node.datacenter":
		return n.Info.Datacenter, true
	case "node.class":
		return n.Info.Class, true
	case "node.pool":
		return n.Info.Pool, true
	}
	return "", false
}

func nodeReference(text string) (name string, ok bool) {
	if !strings.HasPrefix(text, "${") || !strings.HasSuffix(text, "}") {
		return "", false
	}
	return text[2 : len(text)-1], true
}

func validatePlacement(constraints []Constraint, affinities []Affinity) error {
	if err := cmp.Or(countInRange("constraints", len(constraints), 0, maxBlocks),
		countInRange("affinities", len(affinities), 0, maxBlocks)); err != nil {
		return err
	}
	for i, constraint := range constraints {
		if err := constraint.validate(); err != nil {
			return errs.Under(errs.Key{Name: "constraint", Nth: i + 1}, "constraint: ", err)
		}
	}
	for i, affinity := range affinities {
		at := errs.Key{Name: "affinity", Nth: i + 1}
		if operator := affinity.Constraint.Operator; operator == DistinctHosts || operator == DistinctProperty {
			return errs.Under(at, "affinity: ", errs.InvalidKey("operator", "operator %q can only be used in a constraint", operator))
		}
		if err := cmp.Or(affinity.Constraint.validate(), inRange("weight", affinity.Weight, -100, 100)); err != nil {
			return errs.Under(at, "affinity: ", err)
		}
	}
	return nil
}

func (c Constraint) validate() error {
	if err := cmp.Or(validateOperand("attribute", c.Attribute), validateOperand("value", c.Value)); err != nil {
		return err
	}
	switch {
	case c.Operator == DistinctHosts:
		return oneOf("distinct_hosts", cmp.Or(c.Value, "true"), "true", "false")
	case c.Attribute == "":
		return errs.Errorf(errs.Invalid, "attribute is required")
	case c.Operator == DistinctProperty && c.DistinctLimit() < 1:
		return errs.InvalidKey("value", "value %.140q of distinct_property is not a whole number above zero", c.Value)
	}
	_, err := c.Compile()
	return err
}

func validateOperand(key, text string) error {
	if len(text) > structs.MaxMapSize {
		return errs.InvalidKey(key, "%s is %d bytes long; the limit is %d", key, len(text), structs.MaxMapSize)
	}
	name, reference := nodeReference(text)
	if _, known := ResolveOn(new(structs.Node), text); reference && !known && !strings.HasPrefix(name, "attr.") && !strings.HasPrefix(name, "meta.") {
		return errs.InvalidKey(key, "%s %.140q is not known: use ${attr.…}, ${meta.…}, ${node.unique.id}, ${node.unique.name}, "+
			"${node.datacenter}, ${node.class} or ${node.pool}", key, text)
	}
	return structs.Required(structs.ValidateText, key, text)
}
