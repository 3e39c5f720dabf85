package harness

import (
	"encoding/json"
	"os"
	"testing"
)

func TestAnEventMatchesTheSampleThatRustIsHeldTo(t *testing.T) {
	want, err := os.ReadFile("../../../harness/sample.json")
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := json.Marshal(newEvent(12345)); string(got)+"\n" != string(want) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheTallyPassesOnlyWhatWasPromised(t *testing.T) {
	// Of three events, 0 and 2 share a key.
	for _, c := range []struct {
		order  string
		ids    []int
		passes bool
	}{
		{"any", []int{2, 1, 0}, true},
		{"any", []int{0, 1}, false},
		{"any", []int{0, 1, 2, 1}, false},
		{"any", []int{0, 1, 2, 3}, false},
		{"fifo", []int{0, 1, 2}, true},
		{"fifo", []int{1, 0, 2}, false},
		{"keyed", []int{1, 0, 2}, true},
		{"keyed", []int{2, 1, 0}, false},
	} {
		tally := newTally(Scenario{Events: 3, Consumers: 1, Order: c.order})
		for _, id := range c.ids {
			tally.Record(0, Event{ID: int64(id), Customer: id % 2})
		}
		if passes := tally.consumers[0].count.Load() == 3 && tally.verdict() == nil; passes != c.passes {
			t.Errorf("%s %v: passes is %t", c.order, c.ids, passes)
		}
	}
}
