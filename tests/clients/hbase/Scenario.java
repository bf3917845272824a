import static org.apache.hadoop.hbase.util.Bytes.toBytes;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.filter.*;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * An inventory kept by an ordinary HBase program: only its configuration names Bigtable. Each step
 * builds on those before it.
 */
public class Scenario {
    static final TableName NAME = TableName.valueOf("inventory");
    static final byte[] ITEM = toBytes("item"), COLOUR = toBytes("colour");
    static final byte[] STOCK = toBytes("stock"), COUNT = toBytes("count");

    static void expect(Object got, Object want) {
        if (!Objects.equals(got, want)) throw new AssertionError("got " + got + ", want " + want);
    }

    static byte[] sku(int number) {
        return toBytes(String.format("sku-%04d", number));
    }

    static Put paint(int number, String colour, long millis) {
        return new Put(sku(number)).addColumn(ITEM, COLOUR, millis, toBytes(colour));
    }

    static Scan between(int start, int stop) {
        return new Scan().withStartRow(sku(start)).withStopRow(sku(stop));
    }

    /** The number in each key that a scan returns. */
    static List<Integer> numbers(Table table, Scan scan) throws IOException {
        var found = new ArrayList<Integer>();
        try (ResultScanner scanner = table.getScanner(scan)) {
            for (Result row : scanner)
                found.add(Integer.parseInt(Bytes.toString(row.getRow()).replace("sku-", "")));
        }
        return found;
    }

    static List<String> values(Result row) {
        if (row.isEmpty()) return List.of();
        return Arrays.stream(row.rawCells())
            .map(CellUtil::cloneValue)
            .map(Bytes::toString)
            .toList();
    }

    static void administer(Admin admin) throws IOException {
        var item = ColumnFamilyDescriptorBuilder.newBuilder(ITEM).setMaxVersions(2).build();
        admin.createTable(TableDescriptorBuilder.newBuilder(NAME)
                              .setColumnFamily(item)
                              .setColumnFamily(ColumnFamilyDescriptorBuilder.of(STOCK))
                              .build(),
                          new byte[][] {sku(300), sku(600)});
        expect(admin.getDescriptor(NAME).getColumnFamily(ITEM).getMaxVersions(), 2);

        byte[] log = toBytes("log");
        admin.addColumnFamily(
            NAME, ColumnFamilyDescriptorBuilder.newBuilder(log).setTimeToLive(604800).build());
        expect(admin.getDescriptor(NAME).getColumnFamily(log).getTimeToLive(), 604800);
        admin.deleteColumnFamily(NAME, log);
        expect(admin.getDescriptor(NAME).getColumnFamilyCount(), 2);

        var scratch = TableName.valueOf("scratch");
        admin.createTable(TableDescriptorBuilder.newBuilder(scratch).setColumnFamily(item).build());
        expect(List.of(admin.listTableNames()), List.of(NAME, scratch));
        admin.disableTable(scratch);
        admin.deleteTable(scratch);
        expect(admin.tableExists(scratch), false);
    }

    static void writeInBulk(Connection connection, Table table) throws IOException {
        try (BufferedMutator mutator = connection.getBufferedMutator(NAME)) {
            for (int i = 0; i < 1000; i++)
                mutator.mutate(paint(i, i % 10 == 0 ? "red" : "blue", 1));
        }
        expect(numbers(table, new Scan().setFilter(new KeyOnlyFilter())).size(), 1000);
        try (RegionLocator locator = connection.getRegionLocator(NAME)) {
            expect(Arrays.stream(locator.getStartKeys()).map(Bytes::toString).toList(),
                   List.of("", "sku-0300", "sku-0600"));
        }
    }

    static void scan(Table table) throws IOException {
        var red = new SingleColumnValueFilter(ITEM, COLOUR, CompareOperator.EQUAL, toBytes("red"));
        expect(numbers(table, between(280, 320).setFilter(red)), List.of(280, 290, 300, 310));
        expect(numbers(table, between(601, 598).setReversed(true)), List.of(601, 600, 599));
        expect(numbers(table, between(299, 900).setLimit(2)), List.of(299, 300));

        var sevens =
            new RowFilter(CompareOperator.EQUAL, new RegexStringComparator("sku-0[147]77"));
        expect(numbers(table, new Scan().setFilter(sevens)), List.of(177, 477, 777));
        var notBlue =
            new ValueFilter(CompareOperator.GREATER, new BinaryComparator(toBytes("blue")));
        var both = new FilterList(new PrefixFilter(toBytes("sku-061")), notBlue);
        expect(numbers(table, new Scan().setFilter(both)), List.of(610));
        var either = new FilterList(FilterList.Operator.MUST_PASS_ONE, sevens, notBlue);
        expect(numbers(table, between(465, 485).setFilter(either)), List.of(470, 477, 480));
        var ranges = new MultiRowRangeFilter(
            Arrays.asList(new MultiRowRangeFilter.RowRange(sku(10), true, sku(12), false),
                          new MultiRowRangeFilter.RowRange(sku(700), false, sku(701), true)));
        expect(numbers(table, new Scan().setFilter(ranges)), List.of(10, 11, 701));
    }

    static void putAndGet(Table table) throws IOException {
        table.put(paint(1, "grey", 2));
        table.put(new Put(sku(1)).addColumn(ITEM, COLOUR, toBytes("pink")));
        expect(values(table.get(new Get(sku(1)).readAllVersions())), List.of("pink", "grey"));
        expect(values(table.get(new Get(sku(1)).setTimeRange(2, 3))), List.of("grey"));
        expect(values(table.get(new Get(sku(1)).setFilter(new ColumnPrefixFilter(toBytes("col"))))),
               List.of("pink"));

        table.delete(new Delete(sku(2)));
        Result[] rows = table.get(List.of(new Get(sku(900)), new Get(sku(2)), new Get(sku(401))));
        expect(Arrays.stream(rows).map(Scenario::values).toList(),
               List.of(List.of("red"), List.of(), List.of("blue")));
    }

    static void writeConditionally(Table table) throws IOException {
        for (boolean want : new boolean[] {true, false}) {
            var ifRed =
                table.checkAndMutate(sku(610), ITEM).qualifier(COLOUR).ifEquals(toBytes("red"));
            expect(ifRed.thenPut(paint(610, "green", 2)), want);
        }
        var repaint = new RowMutations(sku(610));
        repaint.add((Mutation) new Delete(sku(610)).addColumns(ITEM, COLOUR));
        repaint.add((Mutation)paint(610, "black", 1));
        table.mutateRow(repaint);
        expect(values(table.get(new Get(sku(610)).readAllVersions())), List.of("black"));
    }

    static void count(Table table) throws IOException {
        expect(table.incrementColumnValue(sku(310), STOCK, COUNT, 50), 50L);
        expect(table.incrementColumnValue(sku(310), STOCK, COUNT, -8), 42L);
        var note = new Append(sku(310)).addColumn(ITEM, toBytes("notes"), toBytes("ab"));
        table.append(note);
        expect(values(table.append(note)), List.of("abab"));
    }

    public static void main(String[] arguments) throws IOException {
        Configuration configuration = HBaseConfiguration.create();
        configuration.set("hbase.client.connection.impl",
                          "com.google.cloud.bigtable.hbase2_x.BigtableConnection");
        configuration.set("google.bigtable.project.id", "shop");
        configuration.set("google.bigtable.instance.id", "hbase");
        try (Connection connection = ConnectionFactory.createConnection(configuration);
             Admin admin = connection.getAdmin(); Table table = connection.getTable(NAME)) {
            administer(admin);
            writeInBulk(connection, table);
            scan(table);
            putAndGet(table);
            writeConditionally(table);
            count(table);
            var removals = new ArrayList<Delete>();
            for (int i = 900; i < 1000; i++) removals.add(new Delete(sku(i)));
            table.delete(removals);
        }
    }
}
