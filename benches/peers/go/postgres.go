package main

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"eventbus/benches/harness"
)

func connect(ctx context.Context, scenario harness.Scenario) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(scenario.URL)
	if err != nil {
		return nil, err
	}
	config.MaxConns = scenario.PoolSize()
	return pgxpool.NewWithConfig(ctx, config)
}

// transact commits the event's row, written by the statement, together with what the library adds.
func transact(ctx context.Context, pool *pgxpool.Pool, statement string, event harness.Event, library func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, statement, event.ID, event.Cents); err != nil {
			return err
		}
		return library(tx)
	})
}
