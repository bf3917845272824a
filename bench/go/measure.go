package main

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A sample is the harness's driver.Sample. Operations are rows; latencies are of whole calls.
type sample struct {
	Operations int64   `json:"operations"`
	Seconds    float64 `json:"seconds"`
	P50Micros  float64 `json:"p50_us"`
	P99Micros  float64 `json:"p99_us"`
}

type workload func(context.Context) (rows int64, err error)

// measure keeps inFlight calls going until it has started minCalls and minTime has passed.
// It waits for those in flight, and stops at the first error.
func measure(call workload, inFlight int, minCalls int64, minTime time.Duration) (sample, error) {
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	var calls, rows atomic.Int64
	var callers sync.WaitGroup
	latencies := make([][]time.Duration, inFlight)
	start := time.Now()
	for caller := range inFlight {
		callers.Go(func() {
			for ctx.Err() == nil && (calls.Add(1) <= minCalls || time.Since(start) < minTime) {
				sent := time.Now()
				covered, err := call(ctx)
				if err != nil {
					fail(err)
				}
				latencies[caller] = append(latencies[caller], time.Since(sent))
				rows.Add(covered)
			}
		})
	}
	callers.Wait()
	seconds := time.Since(start).Seconds()
	if err := context.Cause(ctx); err != nil {
		return sample{}, err
	}
	all := slices.Concat(latencies...)
	slices.Sort(all)
	micros := func(percentile int) float64 { return all[len(all)*percentile/100].Seconds() * 1e6 }
	return sample{rows.Load(), seconds, micros(50), micros(99)}, nil
}
