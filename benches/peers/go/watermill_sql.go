package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"eventbus/benches/harness"
)

var watermillSchema = wsql.DefaultPostgreSQLSchema{SubscribeBatchSize: 1000}

// watermillSQL has a consumer group per consumer, whose one order serves every scenario.
type watermillSQL struct {
	scenario harness.Scenario
	pool     *pgxpool.Pool
}

func openWatermillSQL(ctx context.Context, scenario harness.Scenario) (harness.Contestant, error) {
	pool, err := connect(ctx, scenario)
	return &watermillSQL{scenario, pool}, err
}

func (w *watermillSQL) subscriber(consumer int) (*wsql.Subscriber, error) {
	// Polling is its only way to learn of an event.
	interval := 10 * time.Millisecond
	if w.scenario.Work == "latency" {
		interval = time.Millisecond
	}
	return wsql.NewSubscriber(wsql.BeginnerFromPgx(w.pool), wsql.SubscriberConfig{
		ConsumerGroup:  fmt.Sprint("consumer-", consumer),
		SchemaAdapter:  watermillSchema,
		OffsetsAdapter: wsql.DefaultPostgreSQLOffsetsAdapter{},
		PollInterval:   interval,
		// Zero turns off a timer per message.
		AckDeadline: new(time.Duration),
	}, nil)
}

func (w *watermillSQL) Install(context.Context) error {
	subscriber, err := w.subscriber(0)
	if err != nil {
		return err
	}
	return subscriber.SubscribeInitialize(topic)
}

func sendThrough(database wsql.ContextExecutor, events ...harness.Event) error {
	publisher, err := wsql.NewPublisher(database, wsql.PublisherConfig{SchemaAdapter: watermillSchema}, nil)
	if err != nil {
		return err
	}
	return send(publisher, events...)
}

func (w *watermillSQL) Publish(ctx context.Context, event harness.Event) error {
	return transact(ctx, w.pool, harness.InsertOrder, event, func(tx pgx.Tx) error {
		return sendThrough(wsql.TxFromPgx(tx), event)
	})
}

func (w *watermillSQL) Fill(_ context.Context, events []harness.Event) error {
	return sendThrough(wsql.BeginnerFromPgx(w.pool), events...)
}

func (w *watermillSQL) Consume(ctx context.Context, tally *harness.Tally) error {
	var effect func(context.Context, harness.Event) error
	if w.scenario.Transactional {
		effect = insertWithOffset
	}
	for consumer := range w.scenario.Consumers {
		subscriber, err := w.subscriber(consumer)
		if err != nil {
			return err
		}
		if err := receive(ctx, subscriber, consumer, tally, effect); err != nil {
			return err
		}
	}
	return nil
}

// insertWithOffset writes in the transaction that will save the batch's offset.
func insertWithOffset(ctx context.Context, event harness.Event) error {
	tx, found := wsql.TxFromContext(ctx)
	if !found {
		return errors.New("the message came without a transaction")
	}
	_, err := tx.ExecContext(ctx, harness.InsertEffect, event.ID, event.Cents)
	return err
}

func (w *watermillSQL) Settled(ctx context.Context) (settled bool, err error) {
	err = w.pool.QueryRow(ctx, `
		SELECT count(*) = $1 FROM watermill_offsets_events
		WHERE (last_processed_transaction_id, offset_acked) = (
			SELECT transaction_id, "offset" FROM watermill_events ORDER BY 1 DESC, 2 DESC LIMIT 1
		)`, w.scenario.Consumers).Scan(&settled)
	return settled, err
}
