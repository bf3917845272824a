// The driver of `bench/run bigtable`: Google's client, with its default settings, against the
// server that BIGTABLE_EMULATOR_HOST names. Each line of input is
//
//	get|put|bulk|scan TABLE IN_FLIGHT MIN_CALLS MIN_MILLISECONDS
//
// and is answered with a sample in JSON. A table is created when it is first named. Any failure
// or wrong answer ends the program.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"cloud.google.com/go/bigtable"
)

const project, instance = "tessera", "default"

type driver struct {
	admin     *bigtable.AdminClient
	client    *bigtable.Client
	tables    map[string]*table
	batchRows int64
}

func (d *driver) open(name string) (*table, error) {
	if d.tables[name] == nil {
		// The family has no version rule, because the emulator would sweep the table for one.
		families := map[string]bigtable.Family{family: {GCPolicy: bigtable.NoGcPolicy()}}
		conf := &bigtable.TableConf{TableID: name, ColumnFamilies: families}
		if err := d.admin.CreateTableFromConf(context.Background(), conf); err != nil {
			return nil, err
		}
		d.tables[name] = &table{api: d.client.Open(name)}
	}
	return d.tables[name], nil
}

func (d *driver) answer(request string) (sample, error) {
	var (
		verb, name          string
		inFlight            int
		minCalls, minMillis int64
	)
	if _, err := fmt.Sscan(request, &verb, &name, &inFlight, &minCalls, &minMillis); err != nil {
		return sample{}, err
	}
	t, err := d.open(name)
	if err != nil {
		return sample{}, err
	}
	bulk := func(ctx context.Context) (int64, error) { return t.bulk(ctx, d.batchRows) }
	call := map[string]workload{"get": t.get, "put": t.put, "bulk": bulk, "scan": t.scan}[verb]
	if call == nil || inFlight < 1 || minCalls < 1 {
		return sample{}, fmt.Errorf("expected get, put, bulk or scan, and at least one call")
	}
	return measure(call, inFlight, minCalls, time.Duration(minMillis)*time.Millisecond)
}

func main() {
	d := driver{tables: map[string]*table{}}
	flag.Int64Var(&d.batchRows, "batch", 1000, "rows in each bulk call")
	flag.Parse()
	if os.Getenv("BIGTABLE_EMULATOR_HOST") == "" {
		log.Fatal("set BIGTABLE_EMULATOR_HOST, or the client would look for Google's service")
	}
	var err error
	if d.admin, err = bigtable.NewAdminClient(context.Background(), project, instance); err != nil {
		log.Fatal(err)
	}
	if d.client, err = bigtable.NewClient(context.Background(), project, instance); err != nil {
		log.Fatal(err)
	}
	replies := json.NewEncoder(os.Stdout)
	for requests := bufio.NewScanner(os.Stdin); requests.Scan(); {
		reply, err := d.answer(requests.Text())
		if err == nil {
			err = replies.Encode(reply)
		}
		if err != nil {
			log.Fatalf("%s: %v", requests.Text(), err)
		}
	}
}
