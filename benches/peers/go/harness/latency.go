package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"
)

const pace = 10 * time.Millisecond

// latency consumes here what a second process of this program publishes.
func latency(ctx context.Context, contestant Contestant, scenario Scenario) (any, error) {
	tally := newTally(scenario)
	if err := contestant.Consume(ctx, tally); err != nil {
		return nil, err
	}

	emitter := exec.CommandContext(ctx, os.Args[0], "emit", os.Args[2])
	emitter.Stderr = os.Stderr
	output, err := emitter.Output()
	if err != nil {
		return nil, fmt.Errorf("the publishing process failed: %w", err)
	}
	var commits []int64
	if err := json.Unmarshal(output, &commits); err != nil {
		return nil, err
	}
	if err := finish(ctx, contestant, tally); err != nil {
		return nil, err
	}

	var delays []int64
	for id := scenario.warmUp(); id < scenario.Events; id++ {
		delays = append(delays, tally.consumers[0].arrivals[id]-commits[id])
	}
	slices.Sort(delays)
	percentile := func(rank int) float64 { return float64(delays[(len(delays)*rank+99)/100-1]) / 1000 }
	return map[string]float64{"p50_ms": percentile(50), "p99_ms": percentile(99)}, nil
}

// emit publishes at a steady pace, and returns when each commit was acknowledged.
func emit(ctx context.Context, contestant Contestant, scenario Scenario) ([]int64, error) {
	commits := make([]int64, scenario.Events)
	ticks := time.Tick(pace)
	for id := range commits {
		<-ticks
		if err := contestant.Publish(ctx, newEvent(id)); err != nil {
			return nil, err
		}
		commits[id] = time.Now().UnixMicro()
	}
	// A library may wake its consumers from a background task, which needs time for the last event.
	time.Sleep(10 * pace)
	return commits, nil
}
