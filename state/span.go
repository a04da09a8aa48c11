package state

import "strings"

// A span is a range of keys, and the direction in which it is walked.
type span struct {
	// from is in the span, and to is not. An empty to is no limit.
	from, to string
	reverse  bool
}

func spanOf(prefix string, reverse bool) span { return span{prefix, prefixEnd(prefix), reverse} }

// prefixEnd returns the first string after all that start with the prefix, or "" if there is none.
func prefixEnd(prefix string) string {
	end := []byte(prefix)
	for len(end) > 0 && end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	if len(end) > 0 {
		end[len(end)-1]++
	}
	return string(end)
}

// startAt drops what is walked before the keys that start with the position, which is not empty.
func (s span) startAt(position string) span {
	if s.reverse {
		return s.below(prefixEnd(position))
	}
	s.from = max(s.from, position)
	return s
}

// past drops those keys too.
func (s span) past(position string) span {
	if s.reverse {
		return s.below(position)
	}
	s.from = max(s.from, prefixEnd(position))
	return s
}

func (s span) below(limit string) span {
	if s.to == "" || limit < s.to {
		s.to = limit
	}
	return s
}

func (s span) holds(position string) bool {
	return position >= s.from && (s.to == "" || position < s.to)
}

// under returns the span of the keys that consist of the group and something in this span.
func (s span) under(group string) span {
	if s.to == "" {
		return span{group + s.from, prefixEnd(group), s.reverse}
	}
	return span{group + s.from, group + s.to, s.reverse}
}

// step visits a key that a walk from the span's start, or back from its limit, has come to. It reports whether to go on.
func (s span) step(key string, row any, visit func(key string, row any) bool) bool {
	return s.reverse && key == s.to || s.holds(key) && visit(key, row)
}

// leading returns the first parts of a key, each with its zero byte.
func leading(key string, parts int) string {
	length := 0
	for range parts {
		length += strings.IndexByte(key[length:], 0) + 1
	}
	return key[:length]
}
