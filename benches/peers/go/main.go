// The Go peers: River, and Watermill on PostgreSQL and in memory.
package main

import (
	"context"
	"log"

	"eventbus/benches/harness"
)

func main() {
	err := harness.Run(context.Background(), map[string]harness.Open{
		"river":            openRiver,
		"watermill-sql":    openWatermillSQL,
		"watermill-memory": openWatermillMemory,
	})
	if err != nil {
		log.Fatal(err)
	}
}
