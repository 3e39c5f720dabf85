package main

import (
	"context"
	"errors"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"eventbus/benches/harness"
)

type watermillMemory struct {
	scenario harness.Scenario
	channel  *gochannel.GoChannel
}

func openWatermillMemory(_ context.Context, scenario harness.Scenario) (harness.Contestant, error) {
	config := gochannel.Config{
		OutputChannelBuffer: 1024,
		// Each message travels in a goroutine of its own, so only waiting for it keeps the order.
		BlockPublishUntilSubscriberAck: scenario.Order == "fifo" || scenario.Order == "keyed",
	}
	return &watermillMemory{scenario, gochannel.NewGoChannel(config, nil)}, nil
}

func (w *watermillMemory) Install(context.Context) error { return nil }

func (w *watermillMemory) Publish(_ context.Context, event harness.Event) error {
	return send(w.channel, event)
}

func (w *watermillMemory) Fill(context.Context, []harness.Event) error {
	return errors.New("a channel keeps no backlog from one process to the next")
}

func (w *watermillMemory) Consume(ctx context.Context, tally *harness.Tally) error {
	for consumer := range w.scenario.Consumers {
		if err := receive(ctx, w.channel, consumer, tally, nil); err != nil {
			return err
		}
	}
	return nil
}

// Settled has no store to ask.
func (w *watermillMemory) Settled(context.Context) (bool, error) { return true, nil }
