package harness

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const poll = time.Millisecond

// Tally checks that each consumer gets each event once, in the scenario's order.
type Tally struct {
	events    int
	order     string
	consumers []deliveries
	fault     atomic.Pointer[error]
}

type deliveries struct {
	sync.Mutex
	count       atomic.Int64
	seen        []bool
	latestByKey [customers]int64
	// Nil unless latency is measured: reading the clock would show in the fastest runs.
	arrivals []int64
}

func newTally(scenario Scenario) *Tally {
	consumers := make([]deliveries, scenario.Consumers)
	for i := range consumers {
		consumers[i].seen = make([]bool, scenario.Events)
		if scenario.Work == "latency" {
			consumers[i].arrivals = make([]int64, scenario.Events)
		}
	}
	return &Tally{events: scenario.Events, order: scenario.Order, consumers: consumers}
}

// Record notes a delivery to the consumer with this index.
func (t *Tally) Record(consumer int, event Event) {
	d, id := &t.consumers[consumer], event.ID
	d.Lock()
	defer d.Unlock()
	if id < 0 || id >= int64(t.events) {
		t.Fail(fmt.Errorf("event %d was never published", id))
		return
	}
	if d.seen[id] {
		t.Fail(fmt.Errorf("consumer %d got event %d twice", consumer, id))
		return
	}
	if d.arrivals != nil {
		d.arrivals[id] = time.Now().UnixMicro()
	}
	d.seen[id] = true

	key := 0
	if t.order == "keyed" {
		key = event.Customer
	}
	if (t.order == "fifo" || t.order == "keyed") && d.latestByKey[key] > id {
		t.Fail(fmt.Errorf("consumer %d got event %d after %d", consumer, id, d.latestByKey[key]))
	}
	d.latestByKey[key] = id
	d.count.Add(1)
}

// Fail fails the run. The first error is the one reported.
func (t *Tally) Fail(err error) { t.fault.CompareAndSwap(nil, &err) }

// reach waits until every consumer has had this many events. A lost event ends in the driver's timeout.
func (t *Tally) reach(count int) error {
	for i := range t.consumers {
		for t.consumers[i].count.Load() < int64(count) && t.verdict() == nil {
			time.Sleep(poll)
		}
	}
	return t.verdict()
}

func (t *Tally) verdict() error {
	if fault := t.fault.Load(); fault != nil {
		return *fault
	}
	return nil
}
