// An inventory kept through Google's Go client. Each step builds on those before it.
package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"reflect"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/bigtable"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const project, instance, tableID = "shop", "go", "inventory"

var (
	ctx   = context.Background()
	isRed = bigtable.ChainFilters(bigtable.LatestNFilter(1), bigtable.ValueFilter("red"))
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func expect[T any](got, want T) {
	if !reflect.DeepEqual(got, want) {
		log.Panicf("got %v, want %v", got, want)
	}
}

func sku(number int) string { return fmt.Sprintf("sku-%04d", number) }

func paint(colour string, at bigtable.Timestamp) *bigtable.Mutation {
	mutation := bigtable.NewMutation()
	mutation.Set("item", "colour", at, []byte(colour))
	return mutation
}

// numbers gives the number in each key that a read returns.
func numbers(table *bigtable.Table, rows bigtable.RowSet, options ...bigtable.ReadOption) []int {
	var found []int
	check(table.ReadRows(ctx, rows, func(row bigtable.Row) bool {
		var number int
		must(fmt.Sscanf(row.Key(), "sku-%d", &number))
		found = append(found, number)
		return true
	}, options...))
	return found
}

// cells gives a row's family "item" as "column=value" words, each with its labels after it.
func cells(table *bigtable.Table, number int, filter bigtable.Filter) string {
	var words []string
	for _, cell := range must(table.ReadRow(ctx, sku(number), bigtable.RowFilter(filter)))["item"] {
		words = append(words, cell.Column+"="+string(cell.Value))
		words = append(words, cell.Labels...)
	}
	return strings.Join(words, " ")
}

func administer(admin *bigtable.AdminClient) {
	check(admin.CreateTableFromConf(ctx, &bigtable.TableConf{
		TableID:   tableID,
		SplitKeys: []string{sku(300), sku(600)},
		ColumnFamilies: map[string]bigtable.Family{
			"item":  {GCPolicy: bigtable.MaxVersionsPolicy(2)},
			"stock": {},
			"sold": {ValueType: bigtable.AggregateType{
				Input: bigtable.Int64Type{}, Aggregator: bigtable.SumAggregator{}}},
		},
	}))
	expect(status.Code(admin.CreateTable(ctx, tableID)), codes.AlreadyExists)

	week := bigtable.MaxAgePolicy(7 * 24 * time.Hour)
	check(admin.CreateColumnFamily(ctx, tableID, "log"))
	check(admin.SetGCPolicy(ctx, tableID, "log", week))
	families := must(admin.TableInfo(ctx, tableID)).FamilyInfos
	added := slices.IndexFunc(families, func(f bigtable.FamilyInfo) bool { return f.Name == "log" })
	expect(families[added].FullGCPolicy, week)
	check(admin.DeleteColumnFamily(ctx, tableID, "log"))
	expect(len(must(admin.TableInfo(ctx, tableID)).FamilyInfos), 3)

	check(admin.CreateTable(ctx, "scratch"))
	expect(must(admin.Tables(ctx)), []string{tableID, "scratch"})
	check(admin.UpdateTableWithDeletionProtection(ctx, "scratch", bigtable.Protected))
	expect(status.Code(admin.DeleteTable(ctx, "scratch")), codes.FailedPrecondition)
	check(admin.UpdateTableWithDeletionProtection(ctx, "scratch", bigtable.Unprotected))
	check(admin.DeleteTable(ctx, "scratch"))
	expect(must(admin.Tables(ctx)), []string{tableID})
}

func writeInBulk(table *bigtable.Table) {
	var keys []string
	var mutations []*bigtable.Mutation
	for i := range 1000 {
		colour := "blue"
		if i%10 == 0 {
			colour = "red"
		}
		keys, mutations = append(keys, sku(i)), append(mutations, paint(colour, 1000))
	}
	expect(must(table.ApplyBulk(ctx, keys, mutations)), nil)
	expect(len(numbers(table, bigtable.InfiniteRange(""))), 1000)
	expect(must(table.SampleRowKeys(ctx)), []string{sku(300), sku(600)})

	stray := bigtable.NewMutation()
	stray.Set("absent", "q", 1000, nil)
	mixed := []*bigtable.Mutation{paint("blue", 1000), stray}
	outcomes := must(table.ApplyBulk(ctx, []string{sku(1), sku(701)}, mixed))
	check(outcomes[0])
	expect(status.Code(outcomes[1]), codes.NotFound)
}

func readRanges(table *bigtable.Table) {
	red, reversed := bigtable.RowFilter(isRed), bigtable.ReverseScan()
	ranges := bigtable.RowRangeList{
		bigtable.NewOpenClosedRange(sku(590), sku(610)), bigtable.NewRange(sku(290), sku(310))}
	expect(numbers(table, ranges, red), []int{290, 300, 600, 610})
	expect(numbers(table, ranges, red, reversed, bigtable.LimitRows(3)), []int{610, 600, 300})
	expect(numbers(table, bigtable.RowList{sku(999), "absent", sku(5), sku(400)}), []int{5, 400, 999})
	expect(numbers(table, bigtable.PrefixRange("sku-03"), reversed, bigtable.LimitRows(2)),
		[]int{399, 398})
	expect(numbers(table, bigtable.InfiniteRange(""),
		bigtable.RowFilter(bigtable.RowKeyFilter(`sku-0[147]77`))), []int{177, 477, 777})
}

func writeAndFilter(table *bigtable.Table) {
	all := bigtable.PassAllFilter()
	check(table.Apply(ctx, sku(1), paint("grey", 2000)))
	check(table.Apply(ctx, sku(1), paint("pink", bigtable.ServerTime)))
	expect(cells(table, 1, all), "item:colour=pink item:colour=grey")
	expect(cells(table, 1, bigtable.TimestampRangeFilterMicros(2000, 3000)), "item:colour=grey")
	expect(cells(table, 1, bigtable.InterleaveFilters(
		bigtable.CellsPerRowOffsetFilter(1),
		bigtable.ChainFilters(bigtable.LatestNFilter(1), bigtable.StripValueFilter()),
	)), "item:colour= item:colour=grey")
	tag := bigtable.ConditionFilter(isRed, bigtable.LabelFilter("hot"), bigtable.LabelFilter("cold"))
	expect(cells(table, 700, tag), "item:colour=red hot")
	expect(cells(table, 701, tag), "item:colour=blue cold")

	removal := bigtable.NewMutation()
	removal.DeleteRow()
	check(table.Apply(ctx, sku(2), removal))
	expect(cells(table, 2, all), "")
}

func writeConditionally(table *bigtable.Table) {
	repaint := bigtable.NewCondMutation(isRed, paint("green", 2000), paint("black", 3000))
	for _, want := range []bool{true, false} {
		var matched bool
		check(table.Apply(ctx, sku(610), repaint, bigtable.GetCondMutationResult(&matched)))
		expect(matched, want)
	}
	expect(cells(table, 610, bigtable.PassAllFilter()), "item:colour=black item:colour=green")
}

func count(table *bigtable.Table) {
	var row bigtable.Row
	for _, amount := range []int64{50, -8} {
		delivery := bigtable.NewReadModifyWrite()
		delivery.Increment("stock", "count", amount)
		delivery.AppendValue("item", "notes", []byte("ab"))
		row = must(table.ApplyReadModifyWrite(ctx, sku(310), delivery))
		sale := bigtable.NewMutation()
		sale.AddIntToCell("sold", "today", 1000, amount)
		check(table.Apply(ctx, sku(310), sale))
	}
	expect(binary.BigEndian.Uint64(row["stock"][0].Value), 42)
	expect(string(row["item"][0].Value), "abab")
	expect(binary.BigEndian.Uint64(must(table.ReadRow(ctx, sku(310)))["sold"][0].Value), 42)
}

func main() {
	admin := must(bigtable.NewAdminClient(ctx, project, instance))
	defer admin.Close()
	client := must(bigtable.NewClient(ctx, project, instance))
	defer client.Close()
	table := client.Open(tableID)

	administer(admin)
	writeInBulk(table)
	readRanges(table)
	writeAndFilter(table)
	writeConditionally(table)
	count(table)
	check(admin.DropRowRange(ctx, tableID, "sku-09"))
	check(admin.WaitForReplication(ctx, tableID))
}
