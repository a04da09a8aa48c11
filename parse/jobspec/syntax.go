package jobspec

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/errs"
)

// maxOperators bounds one expression, since each operator deepens its tree.
const maxOperators = 1000

func posOf(r hcl.Range) conf.Pos { return conf.Pos{File: r.Filename, Line: r.Start.Line} }

// firstError returns the first of the diagnostics, of which the rest are mostly echoes.
func firstError(diags hcl.Diagnostics, fallback hcl.Range, key string) error {
	for _, diag := range diags {
		if diag.Severity != hcl.DiagError {
			continue
		}
		if call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](diag); ok && errors.As(call.FunctionCallError(), new(function.PanicError)) {
			diag.Detail = call.CalledFunctionName() + " has no result for these arguments."
		}
		parts := slices.DeleteFunc([]string{key, diag.Summary, diag.Detail}, func(s string) bool { return s == "" })
		return posOf(*cmp.Or(diag.Subject, &fallback)).Errorf("%s", strings.Join(parts, ": "))
	}
	return nil
}

func parseBody(filename string, text []byte) (*hclsyntax.Body, error) {
	text = conf.Terminated(text)
	tokens, _ := hclsyntax.LexConfig(text, filename, hcl.InitialPos)
	if err := cmp.Or(conf.CheckLineEnds(filename, text), checkHeredocStarts(tokens), checkNesting(tokens)); err != nil {
		return nil, err
	}
	file, diags := hclsyntax.ParseConfig(text, filename, hcl.InitialPos)
	if err := firstError(diags, hcl.Range{Filename: filename, Start: hcl.InitialPos}, ""); err != nil {
		return nil, err
	}
	return file.Body.(*hclsyntax.Body), nil
}

// checkHeredocStarts finds a marker that was scanned as two less-than signs, which the parser calls only an invalid expression.
func checkHeredocStarts(tokens hclsyntax.Tokens) error {
	for i := 1; i < len(tokens); i++ {
		if tokens[i-1].Type == hclsyntax.TokenLessThan && tokens[i].Type == hclsyntax.TokenLessThan {
			return posOf(tokens[i].Range).Errorf("%s", conf.BadHeredocStart)
		}
	}
	return nil
}

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenOQuote:          hclsyntax.TokenCQuote,
	hclsyntax.TokenOHeredoc:        hclsyntax.TokenCHeredoc,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

// checkNesting refuses text on which the parser, which recurses freely, would run out of stack.
func checkNesting(tokens hclsyntax.Tokens) error {
	type level struct {
		closer    hclsyntax.TokenType
		operators int
		// byLine is set where a new line starts a new expression.
		byLine bool
	}
	levels := []level{{byLine: true}}
	for _, token := range tokens {
		top := &levels[len(levels)-1]
		switch token.Type {
		case top.closer:
			levels = levels[:max(len(levels)-1, 1)]
			continue
		case hclsyntax.TokenComma:
			top.operators = 0
		case hclsyntax.TokenNewline, hclsyntax.TokenComment:
			if top.byLine && strings.HasSuffix(string(token.Bytes), "\n") {
				top.operators = 0
			}
		case hclsyntax.TokenIdent:
			top.byLine = top.byLine && string(token.Bytes) != "for"
		case hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit, hclsyntax.TokenTemplateInterp:
		default:
			top.operators++
		}
		if top.operators > maxOperators {
			return posOf(token.Range).Errorf("the expression has more than %d parts", maxOperators)
		}
		if closer, opens := closers[token.Type]; opens {
			levels = append(levels, level{closer: closer, byLine: token.Type == hclsyntax.TokenOBrace})
		}
		if len(levels) > conf.MaxDepth {
			return posOf(token.Range).TooDeep()
		}
	}
	return nil
}

// attributesOf returns a body's attributes in the order of the file.
func attributesOf(body *hclsyntax.Body) []*hclsyntax.Attribute {
	return slices.SortedFunc(maps.Values(body.Attributes), func(a, b *hclsyntax.Attribute) int {
		return a.SrcRange.Start.Byte - b.SrcRange.Start.Byte
	})
}

// onlyKeys refuses any attribute or block of the body that is not listed.
func onlyKeys(body *hclsyntax.Body, where string, attributes, blocks []string) error {
	unknown := func(key string, at hcl.Range) error {
		if slices.Contains(blocks, key) {
			return posOf(at).Errorf("%s must be a block %s", key, where)
		}
		if slices.Contains(attributes, key) {
			return posOf(at).Errorf("%s must be written with = %s", key, where)
		}
		return posOf(at).Errorf("unknown key %s %s%s", errs.Quote(key), where, conf.DidYouMean(key, slices.Concat(attributes, blocks)))
	}
	for _, name := range slices.Sorted(maps.Keys(body.Attributes)) {
		if !slices.Contains(attributes, name) {
			return unknown(name, body.Attributes[name].NameRange)
		}
	}
	for _, block := range body.Blocks {
		if !slices.Contains(blocks, block.Type) {
			return unknown(block.Type, block.TypeRange)
		}
	}
	return nil
}

func blocksOf(body *hclsyntax.Body, kind string) []*hclsyntax.Block {
	return slices.DeleteFunc(slices.Clone(body.Blocks), func(b *hclsyntax.Block) bool { return b.Type != kind })
}
