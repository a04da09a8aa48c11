// Package tmpl checks the templates of a job's tasks, and renders the plain ones.
//
// A plain template is literal text with actions that read the task's environment. It has no loops and no other
// source of data, so rendering it is pure and always ends. Any other takes consul-template, in a process of its own.
package tmpl

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/pannier-io/pannier/structs/errs"
)

// PlainFunctions are all that a plain template may use.
var PlainFunctions = strings.Fields("env toLower toUpper trimSpace and or not eq ne")

func (o *output) functions(env func(string) string) template.FuncMap {
	return template.FuncMap{
		"env": o.counting(env), "toLower": o.counting(strings.ToLower), "toUpper": o.counting(strings.ToUpper), "trimSpace": o.counting(strings.TrimSpace),
	}
}

// parsed is a template whose syntax is sound.
type parsed struct {
	trees map[string]*parse.Tree
	// unknown are the functions that it may not use, and plain is as IsPlain.
	unknown []string
	plain   bool
	parts   int
}

const rootName = "template"

func parseText(text, left, right string) (*parsed, error) {
	if err := checkSource(text, left); err != nil {
		return nil, err
	}
	tree, p := parse.New(rootName), &parsed{trees: map[string]*parse.Tree{}}
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(text, left, right, p.trees); err != nil {
		return nil, shortened(err)
	}
	p.plain = len(p.trees) == 1 && p.trees[rootName] == tree
	for _, name := range slices.Sorted(maps.Keys(p.trees)) {
		p.visit(p.trees[name].Root)
	}
	if p.parts > maxParts {
		return nil, fmt.Errorf("the template's actions have more than %d parts, which is the limit", maxParts)
	}
	return p, nil
}

// shortened is needed as the library quotes a whole action, however long.
func shortened(err error) error { return errors.New(errs.Shorten(err.Error(), errs.MaxMessage/2)) }

func visitAll[N parse.Node](p *parsed, nodes ...N) {
	for _, node := range nodes {
		p.visit(node)
	}
}

func (p *parsed) visit(node parse.Node) {
	p.parts++
	switch n := node.(type) {
	case *parse.ListNode:
		if n != nil {
			visitAll(p, n.Nodes...)
		}
	case *parse.PipeNode:
		if n != nil {
			visitAll(p, n.Cmds...)
		}
	case *parse.ActionNode:
		p.visit(n.Pipe)
	case *parse.CommandNode:
		visitAll(p, n.Args...)
	case *parse.IfNode:
		visitAll[parse.Node](p, n.Pipe, n.List, n.ElseList)
	case *parse.WithNode:
		visitAll[parse.Node](p, n.Pipe, n.List, n.ElseList)
	case *parse.IdentifierNode:
		p.plain = p.plain && slices.Contains(PlainFunctions, n.Ident)
		if !isFunction(n.Ident) && !slices.Contains(p.unknown, n.Ident) && len(p.unknown) < maxUnknown {
			p.unknown = append(p.unknown, n.Ident)
		}
	case *parse.TextNode, *parse.StringNode, *parse.NumberNode, *parse.BoolNode, *parse.DotNode, *parse.VariableNode:
	case *parse.RangeNode:
		p.plain = false
		visitAll[parse.Node](p, n.Pipe, n.List, n.ElseList)
	case *parse.TemplateNode:
		p.plain = false
		p.visit(n.Pipe)
	case *parse.ChainNode:
		p.plain = false
		p.visit(n.Node)
	default:
		p.plain = false
	}
}

// Check names all the functions in the text that cannot be used, or else its first mistake. Empty delimiters mean the usual ones.
func Check(text, left, right string) error {
	p, err := parseText(text, left, right)
	switch {
	case err != nil:
		return err
	case len(p.unknown) > 0:
		return refuseFunctions(p.unknown)
	case p.plain:
		_, err = p.render(func(string) string { return "" })
	}
	return err
}

// IsPlain reports whether Render can render the text.
func IsPlain(text, left, right string) bool {
	if !strings.Contains(text, cmp.Or(left, "{{")) {
		return true
	}
	p, err := parseText(text, left, right)
	return err == nil && p.plain
}

// Render returns a plain template's text with its actions carried out. env looks up a variable.
func Render(text, left, right string, env func(name string) string) (string, error) {
	p, err := parseText(text, left, right)
	if err != nil {
		return "", err
	}
	if !p.plain {
		return "", errors.New("the template is not a plain one")
	}
	return p.render(env)
}

func (p *parsed) render(env func(name string) string) (string, error) {
	var out output
	ready, err := template.New(rootName).Funcs(out.functions(env)).AddParseTree(rootName, p.trees[rootName])
	if err == nil {
		err = ready.Execute(&out, nil)
	}
	if err != nil {
		return "", shortened(err)
	}
	return out.text.String(), nil
}
