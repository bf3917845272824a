/* The commands that concern the shell itself. */
#include "cli/shell/shell.h"

static void print_text(tess_output *out, const char *text) {
    tess_put(&out->text, tess_str(text));
    tess_output_end_line(out);
}

static void print_overview(tess_output *out) {
    for (const tess_shell_group *group = tess_shell_groups; group->title; group++) {
        tess_output_line(out, "%s:", group->title);
        for (const tess_shell_command *command = group->commands; command->name; command++)
            tess_output_line(out, "  %-22s %s", command->name, command->summary);
    }
    print_text(out, "\nQuote names, and put commas between arguments. Double quotes read \\xNN:\n"
                    "  create 't', 'f'\n"
                    "  put 't', \"r\\x00\", 'f:q', 'value'\n"
                    "  scan 't', {COLUMNS => ['f:q'], LIMIT => 10}\n\n"
                    "For more on one command, type help 'scan'.");
}

static tess_status help(tess_shell *shell, const tess_shell_call *call) {
    if (call->n_args == 0) {
        print_overview(shell->out);
        return TESS_SUCCESS;
    }
    const char *name;
    const tess_shell_command *command;
    tess_status st;
    TESS_TRY(st, tess_arg_text(&call->args[0], &name));
    TESS_TRY(st, tess_shell_find_command(name, &command));
    tess_output_line(shell->out, "%s%s%s", name, *command->usage ? " " : "", command->usage);
    tess_output_line(shell->out, "%s.", command->summary);
    if (!command->details) goto done;
    tess_output_end_line(shell->out);
    print_text(shell->out, command->details);
done:
    return st;
}

static tess_status version(tess_shell *shell, const tess_shell_call *call) {
    print_text(shell->out, "Tessera " TESSERA_VERSION);
    return TESS_SUCCESS;
}

static tess_status leave(tess_shell *shell, const tess_shell_call *call) {
    int64_t code = 0;
    tess_status st = call->n_args ? tess_arg_integer(&call->args[0], 0, 255, &code) : TESS_SUCCESS;
    shell->exiting = tess_ok(st);
    shell->exit_code = (int)code;
    return st;
}

const tess_shell_command tess_session_commands[] = {
    {"help", TESS_ON_SHELL, 0, 1, help, "['command']", "List the commands, or explain one", NULL},
    {"version", TESS_ON_SHELL, 0, 0, version, "", "Print the version of this shell", NULL},
    {"exit", TESS_ON_SHELL, 0, 1, leave, "[code]", "Leave the shell", NULL},
    {"quit", TESS_ON_SHELL, 0, 1, leave, "[code]", "The same as exit", NULL},
    {0},
};
