// Package tmpl checks and renders the templates of a job's tasks.
//
// A template is literal text with Go template actions that read the task's
// environment. It has no loops and no other source of data, so rendering is pure
// and always ends. What Check accepts is what Render runs.
package tmpl

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/pannier-io/pannier/structs/errs"
)

// logic names the built-in functions that a template may use.
var logic = []string{"and", "or", "not", "eq", "ne"}

func (o *output) functions(env func(string) string) template.FuncMap {
	return template.FuncMap{
		"env": o.counting(env), "toLower": o.counting(strings.ToLower), "toUpper": o.counting(strings.ToUpper), "trimSpace": o.counting(strings.TrimSpace),
	}
}

// Check returns an error that names the first thing in the text that cannot be
// rendered. Empty delimiters mean the usual ones.
func Check(text, left, right string) error {
	_, err := Render(text, left, right, func(string) string { return "" })
	return err
}

// Render returns the text with its actions carried out. env looks up a variable.
func Render(text, left, right string, env func(name string) string) (string, error) {
	rendered, err := render(text, left, right, env)
	if err != nil {
		// The library quotes a whole action, however long.
		return "", errors.New(errs.Shorten(err.Error(), errs.MaxMessage/2))
	}
	return rendered, nil
}

func render(text, left, right string, env func(name string) string) (string, error) {
	if err := checkSource(text, left); err != nil {
		return "", err
	}
	tree, trees := parse.New("template"), map[string]*parse.Tree{}
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(text, left, right, trees); err != nil {
		return "", err
	}
	if len(trees) > 1 || trees[tree.Name] != tree {
		return "", errors.New(`"define" and "block" are not supported in templates`)
	}
	var out output
	functions := out.functions(env)
	c := &checker{known: append(slices.Sorted(maps.Keys(functions)), logic...)}
	if err := c.check(tree.Root); err != nil {
		return "", err
	}
	parsed, err := template.New(tree.Name).Funcs(functions).AddParseTree(tree.Name, tree)
	if err != nil {
		return "", err
	}
	if err := parsed.Execute(&out, nil); err != nil {
		return "", err
	}
	return out.text.String(), nil
}

// checker refuses what a template may not use.
type checker struct {
	known []string
	parts int
}

func checkNodes[N parse.Node](c *checker, nodes ...N) error {
	for _, node := range nodes {
		if err := c.check(node); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) check(node parse.Node) error {
	if c.parts++; c.parts > maxParts {
		return fmt.Errorf("the template's actions have more than %d parts, which is the limit", maxParts)
	}
	switch n := node.(type) {
	case *parse.ListNode:
		if n == nil {
			return nil
		}
		return checkNodes(c, n.Nodes...)
	case *parse.ActionNode:
		return c.check(n.Pipe)
	case *parse.PipeNode:
		return checkNodes(c, n.Cmds...)
	case *parse.CommandNode:
		return checkNodes(c, n.Args...)
	case *parse.IfNode:
		return checkNodes[parse.Node](c, n.Pipe, n.List, n.ElseList)
	case *parse.WithNode:
		return checkNodes[parse.Node](c, n.Pipe, n.List, n.ElseList)
	case *parse.IdentifierNode:
		return c.checkFunction(n.Ident)
	case *parse.RangeNode:
		// What it ranges over is usually the more telling thing to refuse.
		if err := c.check(n.Pipe); err != nil {
			return err
		}
		return errors.New(`"range" is not supported in templates`)
	case *parse.TextNode, *parse.StringNode, *parse.NumberNode, *parse.BoolNode, *parse.DotNode, *parse.VariableNode:
		return nil
	}
	return fmt.Errorf("%.80q is not supported in templates", node.String())
}

func (c *checker) checkFunction(name string) error {
	if !slices.Contains(c.known, name) {
		return fmt.Errorf("template function %.80q is not supported; there are only %s", name, strings.Join(c.known, ", "))
	}
	return nil
}
