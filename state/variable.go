package state

import (
	"cmp"
	"iter"
	"maps"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

var variables = &table[structs.Variable]{
	id: variableTable, name: "variables", since: 2,
	key: func(v *structs.Variable) key { return keyOf(v.Namespace, v.Path) },
	stamp: func(v, old *structs.Variable, c *Changes) {
		if v.CreateIndex, v.CreatedAt, v.ModifyIndex, v.ModifiedAt = c.Index, c.At, c.Index, c.At; old != nil {
			v.CreateIndex, v.CreatedAt = old.CreateIndex, old.CreatedAt
		}
	},
	log: func(c *Changes) *[]Change[structs.Variable] { return &c.Variables },
}

// Variable returns one variable, with its items sealed.
func (s *Snapshot) Variable(k structs.VariableKey) *structs.Variable {
	return variables.get(s, keyOf(k.Namespace, k.Path))
}

// Variables lists variables by namespace and path.
func (s *Snapshot) Variables(p Page) iter.Seq[*structs.Variable] {
	return variables.byName(s, primary, key{}, p)
}

// checkVariable takes nil for no check, and zero for a variable that must not exist.
func checkVariable(old *structs.Variable, expected *uint64) error {
	if found := cmp.Or(old, &structs.Variable{}).ModifyIndex; expected != nil && *expected != found {
		return errs.Errorf(errs.Stale, "the variable's index is %d, not %d", found, *expected)
	}
	return nil
}

// PutVariable adds or replaces a variable. It changes nothing if the items are the same.
type PutVariable struct {
	Variable structs.Variable
	// Check, if set, is the ModifyIndex that it must have, or else the error is errs.Stale.
	Check *uint64
}

func (c *PutVariable) apply(tx *txn) error {
	old := tx.Variable(c.Variable.Key())
	if err := cmp.Or(structs.ValidateVariablePath(c.Variable.Path), tx.needNamespace(c.Variable.Namespace), checkVariable(old, c.Check)); err != nil {
		return err
	}
	if old == nil || !maps.Equal(old.Items, c.Variable.Items) {
		variables.put(tx, &c.Variable)
	}
	return nil
}

// DeleteVariable removes a variable, if there is one.
type DeleteVariable struct {
	Variable structs.VariableKey
	Check    *uint64
}

func (c *DeleteVariable) apply(tx *txn) error {
	old := tx.Variable(c.Variable)
	if old == nil {
		return nil
	}
	if err := checkVariable(old, c.Check); err != nil {
		return err
	}
	variables.remove(tx, old)
	return nil
}
