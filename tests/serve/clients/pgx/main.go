// Prints what pgx gets from the server that the PG variables name, in each of its modes.
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	conn := must(pgx.Connect(ctx, ""))
	must(0, conn.Ping(ctx))
	start := time.Date(2024, 5, 2, 12, 0, 0, 1000, time.UTC)

	rows := [][]any{{start, "pgx", 1.5, true, []byte{0, 255}}, {start.Add(time.Hour), "pgx", nil, nil, nil}}
	names := []string{"ts", "device", "value", "ok", "raw"}
	fmt.Println(must(conn.CopyFrom(ctx, pgx.Identifier{"sensor"}, names, pgx.CopyFromRows(rows))))

	batch := &pgx.Batch{}
	for hours := 2; hours < 4; hours++ {
		moment := start.Add(time.Duration(hours) * time.Hour)
		batch.Queue("INSERT INTO sensor (ts, device, value) VALUES ($1, $2, $3)", moment, "pgx", hours)
	}
	must(0, conn.SendBatch(ctx, batch).Close())

	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol} {
		var first time.Time
		var count int64
		var sum float64
		var raw []byte
		var lasted time.Duration
		must(0, conn.QueryRow(ctx,
			`SELECT min(ts), count(*), sum(value), max(raw), max(ts) - min(ts) FROM sensor
			 WHERE device = $1 AND ts >= $2 LIMIT $3`, mode, "pgx", start, 1).Scan(&first, &count, &sum, &raw, &lasted))
		fmt.Println(first.Equal(start), count, sum, raw, lasted)
	}

	listed := must(conn.Query(ctx, "SELECT DISTINCT device FROM sensor WHERE device = ANY($1)", []string{"pgx", "x"}))
	fmt.Println(must(pgx.CollectRows(listed, pgx.RowTo[string])))

	results := must(conn.PgConn().Exec(ctx, "SELECT current_setting('server_version_num')::int/100").ReadAll())
	fmt.Println(results[0].CommandTag, string(results[0].Rows[0][0]))

	var failure *pgconn.PgError
	_, err := conn.Exec(ctx, "SELECT * FROM missing")
	fmt.Println(errors.As(err, &failure), failure.Code)
}
