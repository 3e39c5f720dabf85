// Package harness is what the Go contestants share: payloads, writers, clocks and checks.
// It is the twin of the Rust crate in benches/harness, and the two must change together.
package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"
)

// Both statements take an event's ID and Cents.
const (
	InsertOrder  = "INSERT INTO orders (id, cents) VALUES ($1, $2)"
	InsertEffect = "INSERT INTO effects (id, cents) VALUES ($1, $2)"
)

const fillChunk = 1000

// Scenario is one run, as benches/run describes it. benches/README.md explains the fields.
type Scenario struct {
	Contestant, Work, URL, Order string
	Events, Writers, Consumers   int
	Live, Transactional          bool
}

// PoolSize is the same for every contestant, and enough that no writer waits for a connection.
func (s Scenario) PoolSize() int32 { return int32(s.Writers + s.Consumers + 16) }

func (s Scenario) warmUp() int { return s.Events / 10 }

// Contestant is a library under test.
type Contestant interface {
	// Install creates its tables.
	Install(ctx context.Context) error
	// Publish commits one business transaction: InsertOrder, then the event.
	Publish(ctx context.Context, event Event) error
	// Fill adds to the backlog, in order, by the fastest means.
	Fill(ctx context.Context, events []Event) error
	// Consume starts the consumers in the background. Each passes every event to Tally.Record.
	Consume(ctx context.Context, tally *Tally) error
	// Settled reports whether the store shows that every consumer has handled every event.
	Settled(ctx context.Context) (bool, error)
}

// Open connects a contestant, without consuming.
type Open func(ctx context.Context, scenario Scenario) (Contestant, error)

// Run performs the step named on the command line.
func Run(ctx context.Context, contestants map[string]Open) error {
	if len(os.Args) != 3 {
		return errors.New("expected two arguments: STEP SCENARIO")
	}
	var scenario Scenario
	if err := json.Unmarshal([]byte(os.Args[2]), &scenario); err != nil {
		return fmt.Errorf("the scenario is not valid: %w", err)
	}
	open, known := contestants[scenario.Contestant]
	if !known {
		return fmt.Errorf("no contestant is called %q", scenario.Contestant)
	}

	// A drain's clock includes connecting, because a library may read ahead as soon as it connects.
	start := time.Now()
	contestant, err := open(ctx, scenario)
	if err != nil {
		return err
	}
	var output any
	switch step := os.Args[1]; {
	case step == "prepare":
		return prepare(ctx, contestant, scenario)
	case step == "measure" && scenario.Work == "publish":
		output, err = publish(ctx, contestant, scenario)
	case step == "measure" && scenario.Work == "drain":
		err = consumeAll(ctx, contestant, newTally(scenario))
		output = rate(scenario.Events*scenario.Consumers, start)
	case step == "measure" && scenario.Work == "latency":
		output, err = latency(ctx, contestant, scenario)
	case step == "emit" && scenario.Work == "latency":
		output, err = emit(ctx, contestant, scenario)
	default:
		err = fmt.Errorf("this scenario has no step called %s", step)
	}
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(output)
}

func prepare(ctx context.Context, contestant Contestant, scenario Scenario) error {
	if err := contestant.Install(ctx); err != nil || scenario.Work != "drain" {
		return err
	}
	for first := 0; first < scenario.Events; first += fillChunk {
		chunk := deal(first, min(first+fillChunk, scenario.Events), 1)[0]
		if err := contestant.Fill(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

func consumeAll(ctx context.Context, contestant Contestant, tally *Tally) error {
	if err := contestant.Consume(ctx, tally); err != nil {
		return err
	}
	return finish(ctx, contestant, tally)
}

// finish waits until the handlers have seen everything and the store says so too, then checks the
// deliveries. The store is asked last, so that the question takes nothing from the work.
func finish(ctx context.Context, contestant Contestant, tally *Tally) error {
	if err := tally.reach(tally.events); err != nil {
		return err
	}
	for {
		settled, err := contestant.Settled(ctx)
		if err != nil {
			return err
		}
		if settled {
			return tally.verdict()
		}
		time.Sleep(poll)
	}
}
