package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"cloud.google.com/go/bigtable"
)

// A table holds nthRow(0) to nthRow(rows-1) whenever no write is in flight.
// Each of its workloads makes one call, and returns how many rows that covered.
type table struct {
	api  *bigtable.Table
	rows atomic.Int64
}

func (t *table) get(ctx context.Context) (int64, error) {
	id := nthRow(rand.Int64N(t.rows.Load()))
	row, err := t.api.ReadRow(ctx, id.key())
	if err != nil {
		return 0, err
	}
	return 1, id.check(row)
}

func (t *table) put(ctx context.Context) (int64, error) {
	id := nthRow(t.rows.Add(1) - 1)
	return 1, t.api.Apply(ctx, id.key(), id.mutation())
}

func (t *table) bulk(ctx context.Context, rows int64) (int64, error) {
	first := t.rows.Add(rows) - rows
	keys := make([]string, rows)
	mutations := make([]*bigtable.Mutation, rows)
	for i := range rows {
		id := nthRow(first + i)
		keys[i], mutations[i] = id.key(), id.mutation()
	}
	rowErrors, err := t.api.ApplyBulk(ctx, keys, mutations)
	return rows, cmp.Or(err, errors.Join(rowErrors...))
}

// scan checks that the table holds exactly the rows written to it, in order.
func (t *table) scan(ctx context.Context) (int64, error) {
	var (
		rows        int64
		previous    string
		unaccounted rowID // The sum of the rows read, less that of the rows written.
		wrong       error
	)
	err := t.api.ReadRows(ctx, bigtable.InfiniteRange(""), func(row bigtable.Row) bool {
		key := row.Key()
		id, err := parseKey(key)
		if err != nil || key <= previous {
			wrong = fmt.Errorf("row %q follows %q", key, previous)
			return false
		}
		unaccounted += id - nthRow(rows)
		rows++
		previous = key
		wrong = id.check(row)
		return wrong == nil
	})
	if err := cmp.Or(wrong, err); err != nil {
		return 0, err
	}
	if written := t.rows.Load(); rows != written || unaccounted != 0 {
		return 0, fmt.Errorf("the %d rows scanned are not the %d written", rows, written)
	}
	return rows, nil
}
