import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.filter.*;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.RegionSplitter;
import org.apache.hbase.thirdparty.com.google.gson.Gson;

/**
 * Makes the Java client calls that HBase's shell makes for each command, and prints the results in
 * its layout. The input is a JSON list of [command, argument...], in which every scalar is a string
 * with one character for each byte.
 */
public class ShellStandIn {
    private final Connection connection;
    private final Admin admin;
    private List<?> args;

    private ShellStandIn(Connection connection) throws IOException {
        this.connection = connection;
        admin = connection.getAdmin();
    }

    public static void main(String[] unused) throws IOException {
        try (Connection connection = ConnectionFactory.createConnection()) {
            ShellStandIn shell = new ShellStandIn(connection);
            for (List<?> call :
                 new Gson().fromJson(new InputStreamReader(System.in), List[].class)) {
                shell.args = call.subList(1, call.size());
                try {
                    shell.run((String)call.get(0));
                } catch (IOException | RuntimeException failure) {
                    System.out.println("ERROR: " + failure.toString().split("\n")[0]);
                }
                System.out.println("Took 0 seconds");
            }
        }
    }

    private void run(String command) throws IOException {
        switch (command) {
        case "create" -> create();
        case "alter" -> alter();
        case "list" -> list();
        case "exists" -> print("Table %s does %sexist", name(), admin.tableExists(name()) ? "" : "not ");
        case "enable" -> admin.enableTable(name());
        case "disable" -> admin.disableTable(name());
        case "is_enabled" -> print("%b", admin.isTableEnabled(name()));
        case "is_disabled" -> print("%b", admin.isTableDisabled(name()));
        case "drop" -> admin.deleteTable(name());
        case "truncate", "truncate_preserve" -> truncate(command.endsWith("preserve"));
        case "flush" -> admin.flush(name());
        case "get_splits" -> printSplits();
        case "create_namespace" -> admin.createNamespace(NamespaceDescriptor.create(text(0)).build());
        case "drop_namespace" -> admin.deleteNamespace(text(0));
        case "put" -> put();
        case "get" -> get();
        case "scan" -> scan();
        case "count" -> count();
        case "delete", "deleteall" -> delete(command.endsWith("all"));
        case "incr" -> increment();
        case "get_counter" -> printCounter();
        case "append" -> append();
        default -> throw new IllegalArgumentException(command);
        }
    }

    // ---- Arguments and output ----

    private record Column(byte[] family, byte[] qualifier) {
        static Column of(Object name) {
            byte[][] parts = CellUtil.parseColumn(bytes(name));
            return new Column(parts[0], parts.length > 1 ? parts[1] : null);
        }
    }

    private static byte[] bytes(Object text) {
        return ((String)text).getBytes(ISO_8859_1);
    }

    private static long number(Object text) {
        return Long.parseLong((String)text);
    }

    private static List<?> items(Object value) {
        return value instanceof List<?> list ? list : List.of(value);
    }

    private String text(int index) {
        return (String)args.get(index);
    }

    private long numberOr(int index, long otherwise) {
        return index < args.size() ? number(args.get(index)) : otherwise;
    }

    private Map<?, ?> options() {
        return args.get(args.size() - 1) instanceof Map<?, ?> map ? map : Map.of();
    }

    private TableName name() {
        return TableName.valueOf(text(0));
    }

    private Table table() throws IOException {
        return connection.getTable(name());
    }

    private static void print(String format, Object... values) {
        System.out.println(String.format(format, values));
    }

    private static String column(Cell cell) {
        return Bytes.toString(CellUtil.cloneFamily(cell)) + ":" +
            Bytes.toStringBinary(CellUtil.cloneQualifier(cell));
    }

    private static String version(Cell cell) {
        Instant time = Instant.ofEpochMilli(cell.getTimestamp());
        return "timestamp=" + LocalDateTime.ofInstant(time, ZoneOffset.UTC) +
            ", value=" + Bytes.toStringBinary(CellUtil.cloneValue(cell));
    }

    // ---- Tables ----

    private static ColumnFamilyDescriptor family(ColumnFamilyDescriptorBuilder family,
                                                 Map<?, ?> attributes) {
        attributes.forEach((key, value) -> {
            if (!key.equals("NAME")) family.setValue((String)key, (String)value);
        });
        return family.build();
    }

    private byte[][] splits() throws IOException {
        if (options().get("SPLITS") instanceof List<?> keys)
            return keys.stream().map(ShellStandIn::bytes).toArray(byte[][] ::new);
        if (!(options().get("SPLITALGO") instanceof String algorithm)) return null;
        return RegionSplitter.newSplitAlgoInstance(connection.getConfiguration(), algorithm)
            .split((int)number(options().get("NUMREGIONS")));
    }

    private void create() throws IOException {
        TableDescriptorBuilder table = TableDescriptorBuilder.newBuilder(name());
        for (Object part : args.subList(1, args.size())) {
            Map<?, ?> attributes = part instanceof Map<?, ?> map ? map : Map.of("NAME", part);
            if (attributes.get("NAME") instanceof String name)
                table.setColumnFamily(
                    family(ColumnFamilyDescriptorBuilder.newBuilder(bytes(name)), attributes));
        }
        admin.createTable(table.build(), splits());
    }

    private void alter() throws IOException {
        byte[] name = bytes(options().get("NAME"));
        ColumnFamilyDescriptor old = admin.getDescriptor(name()).getColumnFamily(name);
        if (options().containsKey("METHOD"))
            admin.deleteColumnFamily(name(), name);
        else if (old == null)
            admin.addColumnFamily(
                name(), family(ColumnFamilyDescriptorBuilder.newBuilder(name), options()));
        else
            admin.modifyColumnFamily(
                name(), family(ColumnFamilyDescriptorBuilder.newBuilder(old), options()));
    }

    private void list() throws IOException {
        TableName[] names = admin.listTableNames(Pattern.compile(args.isEmpty() ? ".*" : text(0)));
        print("TABLE");
        for (TableName name : names) print("%s", name);
        print("%d row(s)", names.length);
    }

    private void truncate(boolean keepSplits) throws IOException {
        admin.disableTable(name());
        admin.truncateTable(name(), keepSplits);
    }

    private void printSplits() throws IOException {
        connection.clearRegionLocationCache();
        byte[][] starts = connection.getRegionLocator(name()).getStartKeys();
        print("Total number of splits = %d", starts.length);
        for (byte[] start : starts)
            if (start.length > 0) print("%s", Bytes.toStringBinary(start));
    }

    // ---- Reading ----

    @SuppressWarnings("deprecation") // The shell uses these forms, and they differ from the new.
    private static Scan query(Map<?, ?> options) throws IOException {
        Scan scan = new Scan();
        if (options.get("STARTROW") instanceof String row) scan.setStartRow(bytes(row));
        if (options.get("STOPROW") instanceof String row) scan.setStopRow(bytes(row));
        if (options.get("ROWPREFIXFILTER") instanceof String row)
            scan.setRowPrefixFilter(bytes(row));
        for (String key : List.of("COLUMN", "COLUMNS"))
            for (Object name : options.containsKey(key) ? items(options.get(key)) : List.of()) {
                Column column = Column.of(name);
                if (column.qualifier == null)
                    scan.addFamily(column.family);
                else
                    scan.addColumn(column.family, column.qualifier);
            }
        if (options.get("FILTER") instanceof String filter)
            scan.setFilter(new ParseFilter().parseFilterString(bytes(filter)));
        if (options.get("TIMESTAMP") instanceof String time) scan.setTimestamp(number(time));
        if (options.get("TIMERANGE") instanceof List<?> range)
            scan.setTimeRange(number(range.get(0)), number(range.get(1)));
        if (options.get("VERSIONS") instanceof String n) scan.readVersions((int)number(n));
        if (options.get("LIMIT") instanceof String n) scan.setLimit((int)number(n));
        return scan.setReversed("true".equals(options.get("REVERSED")));
    }

    private List<Result> rows(Scan scan) throws IOException {
        List<Result> rows = new ArrayList<>();
        try (ResultScanner scanner = table().getScanner(scan)) {
            scanner.forEach(rows::add);
        }
        return rows;
    }

    private void get() throws IOException {
        List<?> columns =
            args.stream().skip(2).flatMap(argument -> items(argument).stream()).toList();
        Scan wanted = query(options().isEmpty() ? Map.of("COLUMNS", columns) : options());
        Get get = new Get(bytes(text(1)))
                      .setFilter(wanted.getFilter())
                      .readVersions(wanted.getMaxVersions())
                      .setTimeRange(wanted.getTimeRange().getMin(), wanted.getTimeRange().getMax());
        get.getFamilyMap().putAll(wanted.getFamilyMap());
        Result row = table().get(get);
        print("COLUMN  CELL");
        if (!row.isEmpty())
            for (Cell cell : row.rawCells()) print(" %s %s", column(cell), version(cell));
        print("%d row(s)", row.isEmpty() ? 0 : 1);
    }

    private void scan() throws IOException {
        List<Result> rows = rows(query(options()));
        print("ROW  COLUMN+CELL");
        for (Result row : rows)
            for (Cell cell : row.rawCells())
                print(" %s column=%s, %s", Bytes.toStringBinary(row.getRow()), column(cell),
                      version(cell));
        print("%d row(s)", rows.size());
    }

    private void count() throws IOException {
        Scan scan = query(options());
        Filter first = new FirstKeyOnlyFilter();
        scan.setFilter(scan.hasFilter() ? new FilterList(scan.getFilter(), first) : first);
        print("%d row(s)", rows(scan).size());
    }

    private void printCounter() throws IOException {
        Column column = Column.of(text(2));
        Result row =
            table().get(new Get(bytes(text(1))).addColumn(column.family, column.qualifier));
        if (row.isEmpty())
            print("No counter found at specified coordinates");
        else
            print("COUNTER VALUE = %d", Bytes.toLong(row.value()));
    }

    // ---- Writing ----

    private void put() throws IOException {
        Column column = Column.of(text(2));
        table().put(new Put(bytes(text(1)), numberOr(4, HConstants.LATEST_TIMESTAMP))
                        .addColumn(column.family, column.qualifier, bytes(text(3))));
    }

    private void increment() throws IOException {
        Column column = Column.of(text(2));
        Result row =
            table().increment(new Increment(bytes(text(1)))
                                  .addColumn(column.family, column.qualifier, numberOr(3, 1)));
        print("COUNTER VALUE = %d", Bytes.toLong(row.value()));
    }

    private void append() throws IOException {
        Column column = Column.of(text(2));
        Result row = table().append(
            new Append(bytes(text(1))).addColumn(column.family, column.qualifier, bytes(text(3))));
        print("CURRENT VALUE = %s", Bytes.toStringBinary(row.value()));
    }

    private Delete deletion(byte[] row, boolean allVersions) {
        long time = numberOr(3, HConstants.LATEST_TIMESTAMP);
        Delete delete = new Delete(row, time);
        if (args.size() < 3 || text(2).isEmpty()) return delete;
        Column column = Column.of(text(2));
        if (column.qualifier == null)
            return allVersions ? delete.addFamily(column.family, time)
                               : delete.addFamilyVersion(column.family, time);
        return allVersions ? delete.addColumns(column.family, column.qualifier, time)
                           : delete.addColumn(column.family, column.qualifier, time);
    }

    private void delete(boolean allVersions)throws IOException {
        if (args.get(1) instanceof Map<?, ?> prefix)
            for (Result row : rows(query(prefix))) table().delete(deletion(row.getRow(), true));
        else
            table().delete(deletion(bytes(text(1)), allVersions));
    }
}
