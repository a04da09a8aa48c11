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
)

const maxOutput = 4 << 20

// logic names the built-in functions that a template may use.
var logic = []string{"and", "or", "not", "eq", "ne"}

func functions(env func(string) string) template.FuncMap {
	return template.FuncMap{"env": env, "toLower": strings.ToLower, "toUpper": strings.ToUpper, "trimSpace": strings.TrimSpace}
}

// Check returns an error that names the first thing in the text that cannot be
// rendered. Empty delimiters mean the usual ones.
func Check(text, left, right string) error {
	_, err := Render(text, left, right, func(string) string { return "" })
	return err
}

// Render returns the text with its actions carried out. env looks up a variable.
func Render(text, left, right string, env func(name string) string) (string, error) {
	tree, trees := parse.New("template"), map[string]*parse.Tree{}
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(text, left, right, trees); err != nil {
		return "", err
	}
	if len(trees) > 1 || trees[tree.Name] != tree {
		return "", errors.New(`"define" and "block" are not supported in templates`)
	}
	if err := checkNodes(tree.Root); err != nil {
		return "", err
	}
	parsed, err := template.New(tree.Name).Funcs(functions(env)).AddParseTree(tree.Name, tree)
	if err != nil {
		return "", err
	}
	var out boundedText
	if err := parsed.Execute(&out, nil); err != nil {
		return "", err
	}
	return out.text.String(), nil
}

func checkNodes[N parse.Node](nodes ...N) error {
	for _, node := range nodes {
		if err := checkNode(node); err != nil {
			return err
		}
	}
	return nil
}

func checkNode(node parse.Node) error {
	switch n := node.(type) {
	case *parse.ListNode:
		if n == nil {
			return nil
		}
		return checkNodes(n.Nodes...)
	case *parse.ActionNode:
		return checkNode(n.Pipe)
	case *parse.PipeNode:
		return checkNodes(n.Cmds...)
	case *parse.CommandNode:
		return checkNodes(n.Args...)
	case *parse.IfNode:
		return checkNodes[parse.Node](n.Pipe, n.List, n.ElseList)
	case *parse.WithNode:
		return checkNodes[parse.Node](n.Pipe, n.List, n.ElseList)
	case *parse.IdentifierNode:
		return checkFunction(n.Ident)
	case *parse.RangeNode:
		// What it ranges over is usually the more telling thing to refuse.
		if err := checkNode(n.Pipe); err != nil {
			return err
		}
		return errors.New(`"range" is not supported in templates`)
	case *parse.TextNode, *parse.StringNode, *parse.NumberNode, *parse.BoolNode, *parse.DotNode, *parse.VariableNode:
		return nil
	}
	return fmt.Errorf("%.80q is not supported in templates", node.String())
}

func checkFunction(name string) error {
	known := append(slices.Sorted(maps.Keys(functions(nil))), logic...)
	if !slices.Contains(known, name) {
		return fmt.Errorf("template function %.80q is not supported; there are only %s", name, strings.Join(known, ", "))
	}
	return nil
}

type boundedText struct{ text strings.Builder }

func (b *boundedText) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxOutput {
		return 0, fmt.Errorf("the rendered template is larger than %d MiB", maxOutput>>20)
	}
	return b.text.Write(p)
}
