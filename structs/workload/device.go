package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// DeviceRequest asks for devices of the node that no other task has.
type DeviceRequest struct {
	// Name is "type", "vendor/type" or "vendor/type/model".
	Name        string
	Count       int
	Constraints []Constraint
	Affinities  []Affinity
}

// AssignedDevice is one of its node's that a task of an allocation has.
type AssignedDevice struct{ Task, ID string }

func (r DeviceRequest) validate() error {
	if parts := strings.Split(r.Name, "/"); len(parts) > 3 || slices.Contains(parts, "") {
		return errs.Errorf(errs.Invalid, `the name must be "type", "vendor/type" or "vendor/type/model"`)
	}
	var constraints []Constraint
	var affinities []Affinity
	for _, c := range r.Constraints {
		constraints = append(constraints, c.aboutDevice())
	}
	for _, a := range r.Affinities {
		affinities = append(affinities, Affinity{a.Constraint.aboutDevice(), a.Weight})
	}
	for _, c := range r.comparisons() {
		key := deviceKey(c.Attribute)
		if c.DistinctLimit() > 0 || !strings.HasPrefix(key, "attr.") && !slices.Contains([]string{"vendor", "type", "model", "ids"}, key) {
			return errs.Errorf(errs.Invalid, "%.140q does not compare ${device.vendor}, ${device.type}, ${device.model}, ${device.ids} or ${device.attr.…}", c)
		}
	}
	return cmp.Or(structs.ValidateText("name", r.Name), inRange("count", r.Count, 1, maxBlocks), validatePlacement(constraints, affinities))
}

func (r DeviceRequest) comparisons() []Constraint {
	all := slices.Clone(r.Constraints)
	for _, a := range r.Affinities {
		all = append(all, a.Constraint)
	}
	return all
}

// Choices returns the IDs of the devices that suit a valid request, beginning with those that it likes best.
func (r DeviceRequest) Choices(offered []structs.Device) (ids []string) {
	suited := slices.DeleteFunc(slices.Clone(offered), func(d structs.Device) bool {
		named := slices.Contains([]string{d.Type, d.Vendor + "/" + d.Type, d.Vendor + "/" + d.Type + "/" + d.Model}, r.Name)
		return !named || slices.ContainsFunc(r.Constraints, func(c Constraint) bool { return !c.passes(d) })
	})
	liking := map[string]int{}
	for _, d := range suited {
		for _, a := range r.Affinities {
			if a.Constraint.passes(d) {
				liking[d.ID] += a.Weight
			}
		}
	}
	slices.SortStableFunc(suited, func(a, b structs.Device) int { return cmp.Compare(liking[b.ID], liking[a.ID]) })
	for _, d := range suited {
		ids = append(ids, d.ID)
	}
	return ids
}

// passes shows the device to the constraint as a node that has its facts for attributes.
func (c Constraint) passes(d structs.Device) bool {
	facts := map[string]string{"vendor": d.Vendor, "type": d.Type, "model": d.Model, "ids": d.ID}
	for key, value := range d.Attributes {
		if facts["attr."+key] = value; c.comparesAmounts() {
			facts["attr."+key] = inBaseUnit(value)
		}
	}
	test, err := c.aboutDevice().Compile()
	return err == nil && test(&structs.Node{Info: structs.NodeInfo{Attributes: facts}})
}

func (c Constraint) aboutDevice() Constraint {
	key := deviceKey(c.Attribute)
	switch c.Attribute = "${attr." + key + "}"; {
	case key == "ids" && strings.HasPrefix(string(c.Operator), "set_contains"):
		c.Operator = "set_contains_any" // the list names those to choose from
	case strings.HasPrefix(key, "attr.") && c.comparesAmounts():
		c.Value = inBaseUnit(c.Value)
	}
	return c
}

func (c Constraint) comparesAmounts() bool {
	return orders[string(c.Operator)] != nil || c.Operator == "==" || c.Operator == "is" || c.Operator == "not"
}

// deviceKey returns what follows the dot of a ${device.…}, or "".
func deviceKey(text string) string {
	name, _ := nodeReference(text)
	if key, ok := strings.CutPrefix(name, "device."); ok {
		return key
	}
	return ""
}

// inBaseUnit makes a plain number of an amount of bytes, bytes a second, hertz or watts. Other text stays.
func inBaseUnit(text string) string {
	if bytes, err := humanize.ParseBytes(strings.TrimSuffix(text, "/s")); err == nil && strings.Contains(text, "B") {
		return strconv.FormatUint(bytes, 10)
	}
	if amount, unit, err := humanize.ParseSI(text); err == nil && (unit == "Hz" || unit == "W") {
		return strconv.FormatFloat(amount, 'f', -1, 64)
	}
	return text
}

// DevicesOf returns the IDs of the task's devices.
func (a *Allocation) DevicesOf(task string) (ids []string) {
	for _, device := range a.Devices {
		if device.Task == task {
			ids = append(ids, device.ID)
		}
	}
	return ids
}

// HasDevice reports whether one of the allocation's tasks has the device.
func (a *Allocation) HasDevice(id string) bool {
	return slices.ContainsFunc(a.Devices, func(device AssignedDevice) bool { return device.ID == id })
}
