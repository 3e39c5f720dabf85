package main

import (
	"context"
	"encoding/json"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"eventbus/benches/harness"
)

const topic = "events"

func send(publisher message.Publisher, events ...harness.Event) error {
	messages := make([]*message.Message, len(events))
	for i, event := range events {
		payload, err := json.Marshal(event)
		if err != nil {
			return err
		}
		messages[i] = message.NewMessage(watermill.NewUUID(), payload)
	}
	return publisher.Publish(topic, messages...)
}

// receive reads the subscription itself, which spares it the goroutine per message of Watermill's
// router. The effect may be nil.
func receive(ctx context.Context, subscriber message.Subscriber, consumer int, tally *harness.Tally, effect func(context.Context, harness.Event) error) error {
	messages, err := subscriber.Subscribe(ctx, topic)
	if err != nil {
		return err
	}
	go func() {
		for received := range messages {
			var event harness.Event
			err := json.Unmarshal(received.Payload, &event)
			if err == nil && effect != nil {
				err = effect(received.Context(), event)
			}
			if err != nil {
				tally.Fail(err)
				return
			}
			tally.Record(consumer, event)
			received.Ack()
		}
	}()
	return nil
}
