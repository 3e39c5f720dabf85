package harness

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

func publish(ctx context.Context, contestant Contestant, scenario Scenario) (any, error) {
	tally, warmUp := newTally(scenario), scenario.warmUp()
	timed := deal(warmUp, scenario.Events, scenario.Writers)

	if scenario.Live {
		if err := contestant.Consume(ctx, tally); err != nil {
			return nil, err
		}
	}
	if err := write(ctx, contestant, deal(0, warmUp, scenario.Writers)); err != nil {
		return nil, err
	}
	if scenario.Live {
		if err := tally.reach(warmUp); err != nil {
			return nil, err
		}
	}

	start := time.Now()
	if err := write(ctx, contestant, timed); err != nil {
		return nil, err
	}
	if scenario.Live {
		err := finish(ctx, contestant, tally)
		return rate(scenario.Events-warmUp, start), err
	}
	result := rate(scenario.Events-warmUp, start)
	// Off the clock, to prove that everything was stored.
	return result, consumeAll(ctx, contestant, tally)
}

// deal builds each writer's events beforehand, so that building them is not measured.
func deal(first, end, writers int) [][]Event {
	shares := make([][]Event, writers)
	for id := first; id < end; id++ {
		writer := (id - first) % writers
		shares[writer] = append(shares[writer], newEvent(id))
	}
	return shares
}

func write(ctx context.Context, contestant Contestant, shares [][]Event) error {
	writers, ctx := errgroup.WithContext(ctx)
	for _, share := range shares {
		writers.Go(func() error {
			for _, event := range share {
				if err := contestant.Publish(ctx, event); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return writers.Wait()
}

func rate(count int, start time.Time) map[string]float64 {
	seconds := time.Since(start).Seconds()
	return map[string]float64{"per_second": float64(count) / seconds, "seconds": seconds}
}
