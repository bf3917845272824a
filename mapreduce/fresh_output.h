/* Keeps a job's output from mixing with rows that were there. Only a read can tell whether a table
 * has rows, since its files may hold none but deleted ones, and no read can be made inside a
 * commit. So the master takes the table's stamp, then reads it, and takes the stamp again in the
 * commit, when every region is flushed and idle. If the two are equal, the read saw all that there
 * is. */
#pragma once

#include "client/embed.h"
#include "master/master.h"

/* TESS_EXISTS if it has a row. A missing table has none. */
TESS_CHECKED tess_status tess_check_has_no_rows(tessera_client *client, const char *table);

/* Under the metadata lock: appends the table's files, and the rules by which they are read. Appends
 * nothing if it has no files, or is missing. */
TESS_CHECKED tess_status tess_stamp_table(tess_master *master, const char *table, tess_buf *stamp);
