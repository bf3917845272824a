/* `tessera` on a disk that keeps unsynced bytes in memory, so that SIGKILL is a power cut. */
#include "cli/cli.h"
#include "support/test_disk.h"

int main(int argc, char **argv) {
    tess_platform platform = {test_disk_new(), tess_system_clock()};
    int exit_code = tess_cli_main(&platform, argc, argv);
    test_disk_free(platform.disk);
    return exit_code;
}
