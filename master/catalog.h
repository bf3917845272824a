/* Inside master/: the picture in memory of region servers, tables, regions and namespaces.
 * Records change only through commits; the fields beside them are this master's own, and may be
 * lost. Threads: all of it is guarded by the metadata lock. An entry may go whenever that is given
 * up. */
#pragma once

#include "dfs/log_registry.h"
#include "proto/catalog.pb-c.h"
#include "proto/ownership.pb-c.h"
#include "rpc/service.h"

extern const tess_record_kind tess_server_records, tess_table_records, tess_region_records,
    tess_namespace_records;

typedef struct {
    uint64_t epoch, node_id;
    GHashTable *regions;   /* The set of the entries that it owns. */
    bool heard;            /* By this master. */
    int64_t heard_ms;      /* Or when this master learned of it. */
    tess_canceller *calls; /* Cancelled when the epoch ends. */
} tess_server_entry;

typedef struct {
    Tess__Table *record;
    GTree *regions; /* Of entries, by start key. */
    bool busy;      /* A change is under way. It alone may drop the table, so the entry stays. */
    bool held;      /* That change needs the regions idle. */
} tess_table_entry;

typedef struct {
    Tess__Region *record;
    tess_slice start;
    tess_table_entry *table;
    bool opening;     /* An order to open it is in flight. */
    int64_t retry_ms; /* No other before this. */
    char *problem;    /* Why the last one failed, or NULL. */
    uint64_t bytes;   /* As its owner last said. */
} tess_region_entry;

typedef struct {
    const tess_master_env *env;
    tess_namespace *files;
    tess_log_registry *logs;
    GHashTable *servers, *tables, *regions; /* Of entries, by epoch or id. */
    GTree *table_names;                     /* Of entries. */
    GHashTable *namespaces;                 /* Of records, by id. */
    GHashTable *unserved; /* The set of region entries that are not known to be in service. */
} tess_catalog;

/* Free it even if this fails. */
TESS_CHECKED tess_status tess_catalog_load(tess_catalog *catalog, const tess_master_env *env,
                                           tess_namespace *files, tess_log_registry *logs);
void tess_catalog_clear(tess_catalog *catalog);

/* Each gives NULL if there is none. */
tess_server_entry *tess_catalog_server(const tess_catalog *catalog, uint64_t epoch);
tess_server_entry *tess_catalog_server_on(const tess_catalog *catalog, uint64_t node_id);
tess_region_entry *tess_catalog_region(const tess_catalog *catalog, uint64_t id);
tess_server_entry *tess_catalog_owner(const tess_catalog *catalog, const tess_region_entry *region);
TESS_CHECKED tess_status tess_catalog_table(const tess_catalog *catalog, const char *name,
                                            tess_table_entry **out);
GPtrArray *tess_table_regions(const tess_table_entry *table); /* Its entries, in key order. */

/* Nobody owns it, and all of its data is in its files: the master may edit its record. */
bool tess_region_is_idle(const tess_region_entry *region);
/* It should have an owner: for its table's users, or to turn its logs into files. */
bool tess_region_is_wanted(const tess_region_entry *region);
bool tess_catalog_is_served(const tess_catalog *catalog, const tess_region_entry *region);

/* Adds `record`, a changed copy of a region's, to `txn` as its next version. */
void tess_txn_put_region(tess_txn *txn, Tess__Region record);
