import static com.google.cloud.bigtable.admin.v2.models.GCRules.GCRULES;
import static com.google.cloud.bigtable.data.v2.models.Filters.FILTERS;

import com.google.api.gax.batching.Batcher;
import com.google.api.gax.rpc.AlreadyExistsException;
import com.google.api.gax.rpc.FailedPreconditionException;
import com.google.api.gax.rpc.NotFoundException;
import com.google.cloud.bigtable.admin.v2.BigtableTableAdminClient;
import com.google.cloud.bigtable.admin.v2.models.CreateTableRequest;
import com.google.cloud.bigtable.admin.v2.models.ModifyColumnFamiliesRequest;
import com.google.cloud.bigtable.admin.v2.models.Type;
import com.google.cloud.bigtable.admin.v2.models.UpdateTableRequest;
import com.google.cloud.bigtable.data.v2.BigtableDataClient;
import com.google.cloud.bigtable.data.v2.models.*;
import com.google.protobuf.ByteString;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.TimeUnit;

/** An inventory kept through Google's Java client. Each step builds on those before it. */
public class Scenario {
    static final String NAME = "inventory";
    static final TableId TABLE = TableId.of(NAME);
    static final Filters.Filter IS_RED = FILTERS.chain()
                                             .filter(FILTERS.limit().cellsPerColumn(1))
                                             .filter(FILTERS.value().exactMatch("red"));

    static void expect(Object got, Object want) {
        if (!Objects.equals(got, want)) throw new AssertionError("got " + got + ", want " + want);
    }

    static void expectRefusal(Class<?> want, Runnable call) {
        try {
            call.run();
        } catch (RuntimeException refusal) {
            if (want.isInstance(refusal)) return;
            throw refusal;
        }
        throw new AssertionError("want " + want);
    }

    static String sku(int number) {
        return String.format("sku-%04d", number);
    }

    static Mutation paint(String colour, long micros) {
        return Mutation.create().setCell("item", "colour", micros, colour);
    }

    static long int64(RowCell cell) {
        return cell.getValue().asReadOnlyByteBuffer().getLong();
    }

    /** The number in each key that a read returns. */
    static List<Integer> numbers(BigtableDataClient client, Query query) {
        var found = new ArrayList<Integer>();
        for (Row row : client.readRows(query))
            found.add(Integer.parseInt(row.getKey().toStringUtf8().replace("sku-", "")));
        return found;
    }

    /** A row's values, each with its labels after it. */
    static List<String> values(BigtableDataClient client, int number, Filters.Filter filter) {
        var found = new ArrayList<String>();
        for (RowCell cell : client.readRow(TABLE, sku(number), filter).getCells()) {
            found.add(cell.getValue().toStringUtf8());
            found.addAll(cell.getLabels());
        }
        return found;
    }

    static void administer(BigtableTableAdminClient admin) {
        admin.createTable(CreateTableRequest.of(NAME)
                              .addFamily("item", GCRULES.maxVersions(2))
                              .addFamily("stock")
                              .addFamily("sold", Type.int64Sum())
                              .addSplit(ByteString.copyFromUtf8(sku(300)))
                              .addSplit(ByteString.copyFromUtf8(sku(600))));
        expectRefusal(AlreadyExistsException.class,
                      () -> admin.createTable(CreateTableRequest.of(NAME)));

        admin.createTable(CreateTableRequest.of("scratch").addFamily("old"));
        var rule =
            GCRULES.union().rule(GCRULES.maxAge(7, TimeUnit.DAYS)).rule(GCRULES.maxVersions(5));
        admin.modifyFamilies(
            ModifyColumnFamiliesRequest.of("scratch").addFamily("log", rule).dropFamily("old"));
        var families = admin.getTable("scratch").getColumnFamilies();
        expect(families.stream().map(family -> family.getGCRule()).toList(), List.of(rule));

        expect(admin.listTables(), List.of(NAME, "scratch"));
        admin.updateTable(UpdateTableRequest.of("scratch").setDeletionProtection(true));
        expectRefusal(FailedPreconditionException.class, () -> admin.deleteTable("scratch"));
        admin.updateTable(UpdateTableRequest.of("scratch").setDeletionProtection(false));
        admin.deleteTable("scratch");
        expect(admin.exists("scratch"), false);
    }

    static void writeInBulk(BigtableDataClient client) throws InterruptedException {
        try (Batcher<RowMutationEntry, Void> batcher = client.newBulkMutationBatcher(TABLE)) {
            for (int i = 0; i < 1000; i++) {
                String colour = i % 10 == 0 ? "red" : "blue";
                batcher.add(
                    RowMutationEntry.create(sku(i)).setCell("item", "colour", 1000, colour));
            }
        }
        expect(numbers(client, Query.create(TABLE)).size(), 1000);
        var samples = client.sampleRowKeys(TABLE);
        expect(samples.stream().map(sample -> sample.getKey().toStringUtf8()).toList(),
               List.of(sku(300), sku(600), ""));
        var shards = Query.create(TABLE).shard(samples);
        expect(shards.stream().map(shard -> numbers(client, shard).size()).toList(),
               List.of(300, 300, 400));
    }

    static void readRanges(BigtableDataClient client) {
        var red =
            Query.create(TABLE)
                .range(Range.ByteStringRange.unbounded().startOpen(sku(590)).endClosed(sku(610)))
                .range(sku(290), sku(310))
                .filter(IS_RED);
        expect(numbers(client, red), List.of(290, 300, 600, 610));
        expect(numbers(client, red.reversed(true).limit(3)), List.of(610, 600, 300));
        var keys = Query.create(TABLE).rowKey(sku(999)).rowKey("absent").rowKey(sku(5));
        expect(numbers(client, keys), List.of(5, 999));
        expect(numbers(client, Query.create(TABLE).prefix("sku-03").limit(2)), List.of(300, 301));
        expect(numbers(client, Query.create(TABLE).filter(FILTERS.key().regex("sku-0[147]77"))),
               List.of(177, 477, 777));
    }

    static void writeAndFilter(BigtableDataClient client) {
        client.mutateRow(RowMutation.create(TABLE, sku(1), paint("grey", 2000)));
        // The client's own timestamp, which may be finer than a millisecond.
        client.mutateRow(RowMutation.create(TABLE, sku(1)).setCell("item", "colour", "pink"));
        expect(values(client, 1, FILTERS.pass()), List.of("pink", "grey"));
        expect(values(client, 1, FILTERS.timestamp().range().of(2000L, 3000L)), List.of("grey"));
        var blank =
            FILTERS.chain().filter(FILTERS.limit().cellsPerRow(1)).filter(FILTERS.value().strip());
        var both = FILTERS.interleave().filter(FILTERS.offset().cellsPerRow(1)).filter(blank);
        expect(values(client, 1, both), List.of("", "grey"));
        var tag =
            FILTERS.condition(IS_RED).then(FILTERS.label("hot")).otherwise(FILTERS.label("cold"));
        expect(values(client, 700, tag), List.of("red", "hot"));
        expect(values(client, 701, tag), List.of("blue", "cold"));

        var stray = RowMutation.create(TABLE, sku(1)).setCell("absent", "q", "v");
        expectRefusal(NotFoundException.class, () -> client.mutateRow(stray));
        client.mutateRow(RowMutation.create(TABLE, sku(2)).deleteRow());
        expect(client.exists(TABLE, sku(2)), false);
    }

    static void writeConditionally(BigtableDataClient client) {
        var repaint = ConditionalRowMutation.create(TABLE, sku(610))
                          .condition(IS_RED)
                          .then(paint("green", 2000))
                          .otherwise(paint("black", 3000));
        expect(client.checkAndMutateRow(repaint), true);
        expect(client.checkAndMutateRow(repaint), false);
        expect(values(client, 610, FILTERS.pass()), List.of("black", "green"));
    }

    static void count(BigtableDataClient client) {
        Row row = null;
        for (long amount : new long[] {50, -8}) {
            row = client.readModifyWriteRow(ReadModifyWriteRow.create(TABLE, sku(310))
                                                .increment("stock", "count", amount)
                                                .append("item", "notes", "ab"));
            client.mutateRow(
                RowMutation.create(TABLE, sku(310)).addToCell("sold", "today", 1000, amount));
        }
        expect(int64(row.getCells("stock").get(0)), 42L);
        expect(row.getCells("item").get(0).getValue().toStringUtf8(), "abab");
        expect(int64(client.readRow(TABLE, sku(310)).getCells("sold").get(0)), 42L);
    }

    public static void main(String[] arguments) throws Exception {
        try (var admin = BigtableTableAdminClient.create("shop", "java");
             var client = BigtableDataClient.create("shop", "java")) {
            administer(admin);
            writeInBulk(client);
            readRanges(client);
            writeAndFilter(client);
            writeConditionally(client);
            count(client);
            admin.dropRowRange(NAME, "sku-09");
            admin.awaitReplication(NAME);
        }
    }
}
