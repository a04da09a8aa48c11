package nomad

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/wire"
)

func greetingOf(id, sees string, peers ...string) *wire.Greeting {
	g := &wire.Greeting{ID: id, Address: id + ":4647", BootstrapExpect: 3, Peers: peers, Sees: map[string]string{}}
	for _, other := range sees {
		g.Sees[string(other)] = string(other) + ":4647"
	}
	return g
}

func TestOnlyOneServerFoundsACluster(t *testing.T) {
	for name, c := range map[string]struct {
		all  []*wire.Greeting
		want int
	}{
		"all agree":         {[]*wire.Greeting{greetingOf("a", "abc"), greetingOf("b", "abc"), greetingOf("c", "abc")}, 3},
		"not the lowest":    {[]*wire.Greeting{greetingOf("b", "abc"), greetingOf("a", "abc"), greetingOf("c", "abc")}, 0},
		"too few":           {[]*wire.Greeting{greetingOf("a", "ab"), greetingOf("b", "ab")}, 0},
		"one sees a fourth": {[]*wire.Greeting{greetingOf("a", "abc"), greetingOf("b", "abcd"), greetingOf("c", "abc")}, 0},
		"one has a cluster": {[]*wire.Greeting{greetingOf("a", "abc"), greetingOf("b", "abc", "b", "x"), greetingOf("c", "abc")}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			var others []member
			for _, g := range c.all[1:] {
				others = append(others, member{Greeting: *g})
			}
			must.Len(t, c.want, founders(c.all[0], others))
		})
	}
}

func TestStrangersAreNotMembers(t *testing.T) {
	own := greetingOf("a", "", "a", "b")
	must.NoError(t, compatible(own, greetingOf("new", "")))
	must.NoError(t, compatible(own, greetingOf("removed", "", "a", "removed")))
	must.ErrorContains(t, compatible(own, greetingOf("x", "", "x", "y")), "another cluster")
	must.ErrorContains(t, compatible(own, greetingOf("a", "")), "copied")

	other := greetingOf("new", "")
	other.BootstrapExpect = 5
	must.ErrorContains(t, compatible(greetingOf("a", ""), other), "bootstrap_expect")
	other.Region = "elsewhere"
	must.ErrorContains(t, compatible(own, other), "region")
}
