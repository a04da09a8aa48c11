package conf

import (
	"bytes"
	"strings"

	"github.com/hashicorp/hcl/hcl/scanner"
	hclstrconv "github.com/hashicorp/hcl/hcl/strconv"
	"github.com/hashicorp/hcl/hcl/token"

	"github.com/pannier-io/pannier/structs/errs"
)

// hcl1Parser reads the tokens of HCL1's scanner. The library's own parser has
// no limit on nesting, and drops a key with no value without a word.
type hcl1Parser struct {
	file    string
	scanner *scanner.Scanner
	tok     token.Token
	// err is the first error. Once it is set, every token is the end of the file.
	err error
}

func parseHCL1(file string, text []byte) (*Value, error) {
	if err := CheckLineEnds(file, text); err != nil {
		return nil, err
	}
	// HCL1, unlike HCL2, reads CRLF as LF. Its scanner counts on the parser for that.
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	p := &hcl1Parser{file: file, scanner: scanner.New(Terminated(text))}
	p.scanner.Error = func(at token.Pos, msg string) {
		p.fail(Pos{file, max(at.Line, 1)}.Errorf("%s", explainScanError(msg)))
	}
	p.next()
	root := &Value{Kind: Object, Pos: Pos{file, 1}}
	for p.tok.Type != token.EOF {
		root.Fields = append(root.Fields, p.field(0))
	}
	if p.err != nil {
		return nil, p.err
	}
	return root, nil
}

func explainScanError(msg string) string {
	switch msg {
	case "illegal char":
		return `unexpected character: write key = "value", with plain spaces and straight double quotes`
	case "literal not terminated":
		return "the closing quote is missing"
	case "invalid characters in heredoc anchor", "zero-length heredoc anchor":
		return BadHeredocStart
	case "illegal char escape":
		return `unknown escape: write a backslash as \\`
	}
	return msg
}

func (p *hcl1Parser) pos() Pos { return Pos{p.file, max(p.tok.Pos.Line, 1)} }

func (p *hcl1Parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
	p.tok.Type = token.EOF
}

func (p *hcl1Parser) next() {
	for p.err == nil {
		if p.tok = p.scanner.Scan(); p.tok.Type != token.COMMENT {
			break
		}
	}
	if p.err != nil {
		p.tok.Type = token.EOF
	}
}

func (p *hcl1Parser) accept(t token.Type) bool {
	if p.tok.Type != t {
		return false
	}
	p.next()
	return true
}

func (p *hcl1Parser) field(depth int) Field {
	f := Field{Pos: p.pos()}
	var words []string
	for p.tok.Type == token.IDENT || p.tok.Type == token.STRING {
		words = append(words, p.literal())
	}
	if len(words) == 0 {
		p.fail(f.Pos.Errorf("expected a key, found %s", p.describe()))
		return f
	}
	f.Key, f.Labels, f.Block = words[0], words[1:], p.tok.Type == token.LBRACE
	switch {
	case depth+len(f.Labels) > MaxDepth:
		p.fail(f.Pos.TooDeep())
	case f.Block || len(f.Labels) == 0 && p.accept(token.ASSIGN):
		f.Value = p.value(f, depth+len(words))
	default:
		p.fail(f.Pos.Errorf(`expected "=" or "{" after %s`, errs.Quote(f.Key)))
	}
	p.accept(token.COMMA)
	return f
}

func (p *hcl1Parser) value(of Field, depth int) *Value {
	v := &Value{Pos: p.pos()}
	if depth > MaxDepth {
		p.fail(v.Pos.TooDeep())
	}
	switch p.tok.Type {
	case token.STRING, token.HEREDOC:
		v.Kind, v.Text = String, p.literal()
	case token.BOOL:
		v.Kind, v.Text = Bool, p.literal()
	case token.NUMBER, token.FLOAT:
		end := p.tok.Pos.Offset + len(p.tok.Text)
		v.Kind, v.Text = Number, p.literal()
		if p.tok.Type == token.IDENT && p.tok.Pos.Offset == end {
			p.fail(v.Pos.Errorf("the value of %s has a unit, so it needs double quotes", errs.Quote(of.Key)))
		}
	case token.LBRACE:
		v.Kind = Object
		for p.next(); p.within(of, token.RBRACE); {
			v.Fields = append(v.Fields, p.field(depth))
		}
	case token.LBRACK:
		v.Kind = List
		for p.next(); p.within(of, token.RBRACK); {
			v.Items = append(v.Items, p.value(of, depth+1))
			if !p.accept(token.COMMA) && p.tok.Type != token.RBRACK && p.tok.Type != token.EOF {
				p.fail(p.pos().Errorf(`expected "," or "]" in %s, found %s`, errs.Quote(of.Key), p.describe()))
			}
		}
	default:
		p.fail(of.Pos.Errorf("expected a value for %s, found %s; text needs double quotes", errs.Quote(of.Key), p.describe()))
	}
	return v
}

// within reports whether the block or list goes on, and passes its end if not.
func (p *hcl1Parser) within(of Field, end token.Type) bool {
	if p.tok.Type == token.EOF {
		p.fail(of.Pos.Errorf("%s is never closed", errs.Quote(of.Key)))
		return false
	}
	return !p.accept(end)
}

func (p *hcl1Parser) literal() string {
	text := p.tok.Text
	switch p.tok.Type {
	case token.STRING:
		var err error
		if text, err = hclstrconv.Unquote(text); err != nil {
			p.fail(p.pos().Errorf("badly quoted text"))
		}
	case token.HEREDOC:
		text = heredoc(text)
	}
	p.next()
	return text
}

// heredoc returns the lines between the markers. After "<<-" they lose the
// closing marker's indentation.
func heredoc(text string) string {
	lines := strings.SplitAfter(strings.TrimSuffix(text, "\n"), "\n")
	if len(lines) < 2 {
		return ""
	}
	closing, indent := lines[len(lines)-1], ""
	if strings.HasPrefix(text, "<<-") {
		indent = strings.TrimSuffix(closing, strings.TrimLeft(closing, " \t"))
	}
	var body strings.Builder
	for _, line := range lines[1 : len(lines)-1] {
		body.WriteString(strings.TrimPrefix(line, indent))
	}
	return body.String()
}

// describe names the token without showing a value, which may be a secret.
func (p *hcl1Parser) describe() string {
	switch p.tok.Type {
	case token.EOF:
		return "the end of the file"
	case token.IDENT:
		return "a bare word"
	case token.STRING, token.HEREDOC, token.NUMBER, token.FLOAT, token.BOOL:
		return "a value"
	}
	return errs.Quote(p.tok.Text)
}
