#include "cli/cli.h"

/* jemalloc's options. Memtables and cached blocks are made on one thread and freed on another. With
 * one arena, and freed pages returned within a second, little is held beyond what is in use. */
__attribute__((visibility("default"))) const char *malloc_conf =
    "narenas:1,dirty_decay_ms:1000,background_thread:true";

int main(int argc, char **argv) {
    tess_platform platform = {tess_system_disk(), tess_system_clock()};
    return tess_cli_main(&platform, argc, argv);
}
