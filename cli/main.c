#include "cli/cli.h"

int main(int argc, char **argv) {
    tess_platform platform = {tess_system_disk(), tess_system_clock()};
    return tess_cli_main(&platform, argc, argv);
}
