package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"eventbus/benches/harness"
)

// Open-source River promises no order. Queues with one worker each keep it while no job fails, and
// keys are spread over this many of them.
const keyedQueues = 16

// delivery is River's job: there is one per event and consumer.
type delivery struct {
	Consumer int           `json:"consumer"`
	Event    harness.Event `json:"event"`
}

func (delivery) Kind() string { return "delivery" }

type riverContestant struct {
	river.WorkerDefaults[delivery]
	scenario harness.Scenario
	pool     *pgxpool.Pool
	client   *river.Client[pgx.Tx]
	queues   []string
	tally    *harness.Tally
}

func openRiver(ctx context.Context, scenario harness.Scenario) (harness.Contestant, error) {
	pool, err := connect(ctx, scenario)
	if err != nil {
		return nil, err
	}
	r := &riverContestant{scenario: scenario, pool: pool}

	// The workers and intervals of `river bench`. Where a fetch yields one job, the shortest cooldown wins.
	queues, workers, cooldown := 1, 2000, 2*time.Millisecond
	switch {
	case scenario.Order == "fifo":
		workers, cooldown = 1, river.FetchCooldownMin
	case scenario.Order == "keyed":
		queues, workers, cooldown = keyedQueues, 1, river.FetchCooldownMin
	case scenario.Work == "latency":
		cooldown = river.FetchCooldownMin
	}
	config := &river.Config{
		FetchCooldown:     cooldown,
		FetchPollInterval: 20 * time.Millisecond,
		Logger:            slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Queues:            map[string]river.QueueConfig{},
		Workers:           river.NewWorkers(),
	}
	for i := range queues {
		r.queues = append(r.queues, fmt.Sprint("queue_", i))
		config.Queues[r.queues[i]] = river.QueueConfig{MaxWorkers: workers}
	}
	river.AddWorker(config.Workers, r)
	r.client, err = river.NewClient(riverpgxv5.New(pool), config)
	return r, err
}

func (r *riverContestant) Install(ctx context.Context) error {
	migrator, err := rivermigrate.New(riverpgxv5.New(r.pool), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	return err
}

func (r *riverContestant) jobs(events ...harness.Event) []river.InsertManyParams {
	var jobs []river.InsertManyParams
	for _, event := range events {
		options := &river.InsertOpts{Queue: r.queues[event.Customer%len(r.queues)]}
		for consumer := range r.scenario.Consumers {
			jobs = append(jobs, river.InsertManyParams{Args: delivery{consumer, event}, InsertOpts: options})
		}
	}
	return jobs
}

func (r *riverContestant) Publish(ctx context.Context, event harness.Event) error {
	return transact(ctx, r.pool, harness.InsertOrder, event, func(tx pgx.Tx) error {
		_, err := r.client.InsertManyTx(ctx, tx, r.jobs(event))
		return err
	})
}

func (r *riverContestant) Fill(ctx context.Context, events []harness.Event) error {
	_, err := r.client.InsertManyFast(ctx, r.jobs(events...))
	return err
}

func (r *riverContestant) Consume(ctx context.Context, tally *harness.Tally) error {
	r.tally = tally
	return r.client.Start(ctx)
}

func (r *riverContestant) Work(ctx context.Context, job *river.Job[delivery]) error {
	r.tally.Record(job.Args.Consumer, job.Args.Event)
	if !r.scenario.Transactional {
		return nil
	}
	return transact(ctx, r.pool, harness.InsertEffect, job.Args.Event, func(tx pgx.Tx) error {
		_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
		return err
	})
}

func (r *riverContestant) Settled(ctx context.Context) (settled bool, err error) {
	// This reads the two ends of the index on state, where EXISTS might scan every completed job.
	err = r.pool.QueryRow(ctx, `
		SELECT min(state) = 'completed' AND max(state) = 'completed' FROM river_job`).Scan(&settled)
	return settled, err
}
