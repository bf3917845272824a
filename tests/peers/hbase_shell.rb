# One script for HBase and for Tessera; see hbase_shell.py. Each command is on one line.
# Those marked "differs" must differ, in the ways that docs/shell.md and docs/filters.md list.

# ---- Schema ----
create_namespace 'ns'
create 'ns:u', 'f'
create 't', {NAME => 'f', VERSIONS => 3}, 'g', {SPLITS => ['r2', "\x80"]}
create 'hex', 'f', {NUMREGIONS => 7, SPLITALGO => 'HexStringSplit'}
create 'uniform', 'f', {NUMREGIONS => 7, SPLITALGO => 'UniformSplit'}
create 'decimal', 'f', {NUMREGIONS => 7, SPLITALGO => 'DecimalStringSplit'}
get_splits 't'
get_splits 'hex'
get_splits 'uniform'
get_splits 'decimal'
list
list 'u.*'
list 'ns:.*'
list 'default:h.*'
list 'e'
exists 't'
exists 'absent'

# ---- Cells, and binary keys ----
put 't', 'r1', 'f:a', 'old', 1
put 't', 'r1', 'f:a', 'Apple pie', 2
put 't', 'r1', 'f:b', 'banana', 3
put 't', 'r1', 'g:c', "it's", 4
put 't', 'r2', 'f:a', 'cherry', 5
put 't', 'r2', 'f:ab', 10, 6
put 't', 'r3', 'f:b', 9, 7
put 't', 's1', 'g', "line\ntwo", 8
put 't', 42, 'f:a', '', 1000
put 't', "\x00", 'f:a', ' !"#$%&()*+,-./:;<=>?@[]^_`{|}~', 60000
put 't', "\x80", 'f:a', "\x7F\x1B[0m", 86400001
put 't', "\xFF", 'f:a', 'ff', 9
put 't', "\xFFz", "f:\x80", "\x00\\", 9
put 't', "\xFF\xFF", 'g:c', 'ffff', 9
put 't', "r\xFF", 'f:a', 'rff', 10
scan 't'
count 't'
get 't', 'r1'
get 't', 'absent'
get 't', 42
get 't', "\xFFz"
get 't', 'r1', 'f:a', 'g'
get 't', 'r1', ['f:b', 'g:c']
get 't', 's1', 'g:'
get 't', 'r1', {COLUMN => 'f:a', VERSIONS => 3}
get 't', 'r1', {COLUMN => 'f:a', TIMESTAMP => 1}
get 't', 'r1', {TIMERANGE => [2, 4]}
get 't', 'r1', {COLUMNS => ['f', 'g'], TIMERANGE => [0, 9223372036854775807], VERSIONS => 2}

# ---- Ranges ----
scan 't', {VERSIONS => 3, STARTROW => 'r1', STOPROW => 'r3'}
scan 't', {STARTROW => 'r3', STOPROW => 'r1'}
scan 't', {STARTROW => "\x80"}
scan 't', {STOPROW => 'r2'}
scan 't', {LIMIT => 3}
scan 't', {COLUMNS => ['f:b', 'g'], LIMIT => 3}
scan 't', {TIMERANGE => [1, 2]}
scan 't', {TIMERANGE => [5, 5]}
scan 't', {TIMESTAMP => 9}
scan 't', {ROWPREFIXFILTER => 'r'}
scan 't', {ROWPREFIXFILTER => "r\xFF"}
scan 't', {ROWPREFIXFILTER => "\xFF"}
scan 't', {ROWPREFIXFILTER => "\xFF\xFF"}
scan 't', {REVERSED => true}
scan 't', {REVERSED => true, LIMIT => 2}
scan 't', {REVERSED => true, STARTROW => 'r3', STOPROW => 'r1'}
scan 't', {REVERSED => true, STARTROW => 'r2', VERSIONS => 2}
scan 't', {REVERSED => true, STOPROW => "\x80"}
scan 't', {REVERSED => true, STARTROW => 'r1', STOPROW => 'r3'}
scan 't', {REVERSED => true, STARTROW => 's', FILTER => "PrefixFilter('r')"}
scan 't', {REVERSED => true, ROWPREFIXFILTER => 'r'} # differs
scan 't', {ROWPREFIXFILTER => 'r', STARTROW => 'r3'} # differs
scan 't', {STARTROW => 'r3', STOPROW => 'r3'} # differs

# ---- Filters ----
scan 't', {FILTER => "KeyOnlyFilter()"}
scan 't', {FILTER => "KeyOnlyFilter(true)"}
scan 't', {FILTER => "FirstKeyOnlyFilter()"}
scan 't', {FILTER => "PrefixFilter('r')"}
scan 't', {FILTER => "PrefixFilter('\xFF')"}
scan 't', {FILTER => "ColumnPrefixFilter('a')"}
scan 't', {FILTER => "MultipleColumnPrefixFilter('ab', 'c')"}
scan 't', {FILTER => "ColumnRangeFilter('a', false, 'b', true)"}
scan 't', {FILTER => "ColumnRangeFilter('b', true, '', false)"}
get 't', 'r1', {FILTER => "ColumnCountGetFilter(2)"}
scan 't', {FILTER => "ColumnPaginationFilter(1, 1)"}
scan 't', {FILTER => "ColumnPaginationFilter(2, 0)", VERSIONS => 3}
scan 't', {FILTER => "PageFilter(2)", STOPROW => 'r2'}
scan 't', {FILTER => "InclusiveStopFilter('r2')"}
scan 't', {FILTER => "InclusiveStopFilter('r2')", REVERSED => true}
scan 't', {FILTER => "TimestampsFilter(1, 5)"}
scan 't', {FILTER => "RowFilter(<=, 'binary:r2')"}
scan 't', {FILTER => "RowFilter(>, 'binaryprefix:r')"}
scan 't', {FILTER => "RowFilter(!=, 'regexstring:^r')"}
scan 't', {FILTER => "FamilyFilter(=, 'binary:g')"}
scan 't', {FILTER => "QualifierFilter(>=, 'binary:b')"}
scan 't', {FILTER => "QualifierFilter(=, 'binary:')"}
scan 't', {FILTER => "ValueFilter(=, 'substring:APPLE')"}
scan 't', {FILTER => "ValueFilter(=, 'regexstring:nan')"}
scan 't', {FILTER => "ValueFilter(=, 'regexstring:line.two')"}
scan 't', {FILTER => "ValueFilter(=, 'binary:old')"}
scan 't', {FILTER => "ValueFilter(=, 'binary:it''s')"}
scan 't', {FILTER => "ValueFilter(<, 'binary:9')"}
scan 't', {FILTER => "SingleColumnValueFilter('f', 'a', =, 'binary:cherry')"}
scan 't', {FILTER => "SingleColumnValueFilter('f', 'a', =, 'binary:cherry', true, true)"}
scan 't', {FILTER => "SingleColumnValueFilter('f', 'a', =, 'binary:old', true, true)"}
scan 't', {FILTER => "SingleColumnValueFilter('f', 'a', =, 'binary:old', true, false)"}
scan 't', {FILTER => "SingleColumnValueFilter('f', 'a', =, 'binary:x')", COLUMNS => 'f:b'}
scan 't', {FILTER => "SingleColumnValueExcludeFilter('f', 'a', =, 'binary:cherry', true, true)"}
scan 't', {FILTER => "SKIP ValueFilter(!=, 'binary:banana')"}
scan 't', {FILTER => "WHILE RowFilter(!=, 'binary:r1')", STOPROW => 'r2'}
scan 't', {FILTER => "WHILE RowFilter(!=, 'binary:r1')"} # differs
scan 't', {FILTER => "PageFilter(1)"} # differs
scan 't', {FILTER => "PrefixFilter('s') OR PrefixFilter('r') AND ColumnPrefixFilter('b')"}
scan 't', {FILTER => "(PrefixFilter('s') OR PrefixFilter('r')) AND ColumnPrefixFilter('b')"}
scan 't', {FILTER => "KeyOnlyFilter() AND ValueFilter(=, 'binary:9')"}
scan 't', {FILTER => "ColumnPrefixFilter('b') AND FirstKeyOnlyFilter()"}
scan 't', {FILTER => "ColumnPrefixFilter('b') AND SingleColumnValueFilter('f', 'a', =, 'binary:cherry')"}
scan 't', {FILTER => "ValueFilter(!=, 'binary:banana')", COLUMNS => 'f', TIMERANGE => [1, 7], VERSIONS => 2, LIMIT => 2}
get 't', 'r1', {FILTER => "TimestampsFilter(1, 2)", COLUMN => 'f', VERSIONS => 3}
count 't', {FILTER => "PrefixFilter('r')"}
count 't', {FILTER => "ColumnPrefixFilter('b')"}

# ---- Counters ----
incr 't', 'n', 'f:c'
incr 't', 'n', 'f:c', 5
incr 't', 'n', 'f:c', -7
incr 't', 'n', 'g', 9223372036854775807
incr 't', 'n', 'g'
get_counter 't', 'n', 'f:c'
get_counter 't', 'n', 'f:absent'
append 't', 'n', 'f:log', 'a'
append 't', 'n', 'f:log', "\xFE"
get 't', 'n'

# ---- Versions and deletes ----
create 'd', {NAME => 'f', VERSIONS => 5}, {NAME => 'g', VERSIONS => 2}
put 'd', 'r', 'f:q', 'v1', 1
put 'd', 'r', 'f:q', 'v2', 2
put 'd', 'r', 'f:q', 'v3', 3
put 'd', 'r', 'f:q', 'v4', 4
put 'd', 'r', 'f:q', 'v4 again', 4
put 'd', 'r', 'f:1', 'one', 5
put 'd', 'r', 'f:2', 'two', 6
put 'd', 'r', 'f:3', 'three', 6
put 'd', 'r', 'g:q', 'g1', 1
put 'd', 'r', 'g:q', 'g2', 2
put 'd', 'r', 'g:q', 'g3', 3
scan 'd', {VERSIONS => 9}
delete 'd', 'r', 'f:q', 2
delete 'd', 'r', 'f:q', 99
scan 'd', {VERSIONS => 9}
flush 'd'
delete 'd', 'r', 'f:q'
delete 'd', 'r', 'f', 6
scan 'd', {VERSIONS => 9}
deleteall 'd', 'r', 'f:q', 1
scan 'd', {VERSIONS => 9}
deleteall 'd', 'r', '', 2
scan 'd', {VERSIONS => 9}
deleteall 'd', 'r', 'f'
scan 'd', {VERSIONS => 9}
deleteall 'd', 'r'
put 'd', 'p1', 'f:q', 'x', 1
put 'd', 'p1', 'g:q', 'x', 1
put 'd', 'p2', 'f:q', 'x', 2
put 'd', 'p3', 'f:q', 'x', 3
put 'd', 'q', 'f:q', 'x', 1
deleteall 'd', {ROWPREFIXFILTER => 'p'}, 'f:q', 2
scan 'd'
deleteall 'd', {ROWPREFIXFILTER => 'p'}
scan 'd'
put 'd', 'older', 'f:q', 'x', 9
deleteall 'd', 'older'
put 'd', 'older', 'f:q', 'put after the delete', 1
get 'd', 'older' # differs
put 'd', 'surplus', 'g:q', 'v1', 1
put 'd', 'surplus', 'g:q', 'v2', 2
put 'd', 'surplus', 'g:q', 'v3', 3
delete 'd', 'surplus', 'g:q', 3
get 'd', 'surplus', {COLUMN => 'g', VERSIONS => 9} # differs
put 'd', 'future', 'f:q', 'x', 99999999999999
deleteall 'd', 'future'
get 'd', 'future' # differs
put 'd', 'bare', 'f', 'x', 1
delete 'd', 'bare', 'f'
get 'd', 'bare' # differs

# ---- Ages, and changes of schema ----
create 'aged', {NAME => 'f', VERSIONS => 3, TTL => 3600}, {NAME => 'm', VERSIONS => 3, TTL => 3600, MIN_VERSIONS => 1}
put 'aged', 'r', 'f:q', 'expired', 1
put 'aged', 'r', 'f:new', 'fresh'
put 'aged', 'r', 'm:q', 'expired', 1
put 'aged', 'r', 'm:q', 'the last', 2
scan 'aged', {VERSIONS => 3}
alter 't', {NAME => 'f', VERSIONS => 1}
get 't', 'r1', {COLUMN => 'f', VERSIONS => 3}
alter 't', {NAME => 'h', VERSIONS => 2}
put 't', 'r1', 'h:q', 'new', 1
alter 't', {NAME => 'g', METHOD => 'delete'}
get 't', 'r1'
disable 't'
is_enabled 't'
is_disabled 't'
enable 't'
count 't'
truncate_preserve 't'
scan 't'
get_splits 't'
truncate 't'
get_splits 't'
disable 'ns:u'
drop 'ns:u'
drop_namespace 'ns'
list
