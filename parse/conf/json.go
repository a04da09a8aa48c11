package conf

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
)

// ParseJSON reads the result of Text into an Object.
func ParseJSON(file string, text []byte) (*Value, error) {
	p := jsonParser{text: text, dec: json.NewDecoder(bytes.NewReader(text)), pos: Pos{file, 1}}
	p.dec.UseNumber()
	// Unlike the token stream, Unmarshal gives exact offsets and refuses trailing text.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		p.advance(max(syntax.Offset-1, 0))
		return nil, p.pos.Errorf("bad JSON: %v", syntax)
	}
	root, err := p.value(0)
	if err != nil {
		return nil, err
	}
	if root.Kind != Object {
		return nil, root.Pos.Errorf("the file must hold one JSON object, not %s", root.Kind)
	}
	return root, nil
}

type jsonParser struct {
	text   []byte
	dec    *json.Decoder
	offset int64
	pos    Pos
}

func (p *jsonParser) advance(offset int64) {
	p.pos.Line += bytes.Count(p.text[p.offset:offset], []byte("\n"))
	p.offset = offset
}

func (p *jsonParser) token() (json.Token, error) {
	tok, err := p.dec.Token()
	if err != nil {
		return nil, p.pos.Errorf("bad JSON: %v", err)
	}
	p.advance(p.dec.InputOffset())
	return tok, nil
}

func (p *jsonParser) value(depth int) (*Value, error) {
	if depth > MaxDepth {
		return nil, p.pos.TooDeep()
	}
	tok, err := p.token()
	if err != nil {
		return nil, err
	}
	v := &Value{Kind: Null, Pos: p.pos}
	switch tok := tok.(type) {
	case string:
		v.Kind, v.Text = String, tok
	case json.Number:
		v.Kind, v.Text = Number, tok.String()
	case bool:
		v.Kind, v.Text = Bool, strconv.FormatBool(tok)
	case json.Delim:
		v.Kind = List
		if tok == '{' {
			v.Kind = Object
		}
		err = p.members(v, depth+1)
	}
	return v, err
}

func (p *jsonParser) members(parent *Value, depth int) error {
	for p.dec.More() {
		first, err := p.value(depth)
		if err != nil {
			return err
		}
		if parent.Kind == List {
			parent.Items = append(parent.Items, first)
			continue
		}
		v, err := p.value(depth)
		if err != nil {
			return err
		}
		// By HCL's convention, this key holds a comment.
		if first.Text != "//" {
			parent.Fields = append(parent.Fields, Field{Key: first.Text, Pos: first.Pos, Value: v})
		}
	}
	_, err := p.token()
	return err
}
