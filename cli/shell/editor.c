/* Lines from a person, through libedit. While a line is being edited Ctrl-C is an ordinary key, so
 * SIGINT arrives only while a command runs. */
#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <unistd.h>

#include "cli/shell/history.h"
#include "cli/shell/input.h"

enum { LISTING_WIDTH = 80 };

typedef struct {
    tess_line_source source;
    tess_shell *shell;
    EditLine *line;
    FILE *screen;
    tess_history history;
    bool continuing, abandoned;
} editor;

static editor *editor_of(EditLine *line) {
    void *self = NULL;
    el_get(line, EL_CLIENTDATA, &self);
    return self;
}

static char *prompt(EditLine *line) {
    return editor_of(line)->continuing ? "       > " : "tessera> ";
}

static unsigned char abandon(EditLine *line, wint_t key) {
    editor *self = editor_of(line);
    self->abandoned = true;
    fputs("^C\n", self->screen);
    return CC_EOF;
}

/* ---- Completion ---- */

static void list_candidates(FILE *screen, const GPtrArray *candidates) {
    size_t width = 0;
    for (size_t i = 0; i < candidates->len; i++) width = MAX(width, strlen(candidates->pdata[i]));
    size_t per_line = MAX(LISTING_WIDTH / (width + 2), 1);
    for (size_t i = 0; i < candidates->len; i++)
        fprintf(screen, "%s%-*s", i % per_line ? "  " : "\n", (int)width,
                (char *)candidates->pdata[i]);
    fputc('\n', screen);
}

/* What all the candidates add to the line. The caller frees it. */
static char *agreed_text(const tess_completion *completion) {
    const GPtrArray *candidates = completion->candidates;
    const char *first = candidates->pdata[0], *last = candidates->pdata[candidates->len - 1];
    GString *text = g_string_new(NULL);
    if (completion->opener) g_string_append_c(text, completion->opener);
    for (size_t i = completion->typed_len; first[i] && first[i] == last[i]; i++)
        g_string_append_c(text, first[i]);
    if (candidates->len == 1) g_string_append_c(text, completion->closer);
    return g_string_free(text, false);
}

static unsigned char complete(EditLine *line, wint_t key) {
    editor *self = editor_of(line);
    const LineInfo *info = el_line(line);
    g_autofree char *typed = g_strndup(info->buffer, (size_t)(info->cursor - info->buffer));
    if (self->continuing) { /* Pasted indentation. */
        el_insertstr(line, " ");
        return CC_REFRESH;
    }
    tess_completion completion = tess_complete(self->shell, typed);
    g_autoptr(GPtrArray) candidates = completion.candidates;
    if (candidates->len == 0) return CC_REFRESH_BEEP;
    g_autofree char *text = agreed_text(&completion);
    if (*text) return el_insertstr(line, text) == 0 ? CC_REFRESH : CC_ERROR;
    list_candidates(self->screen, candidates);
    return CC_REDISPLAY;
}

/* ---- The line source ---- */

static tess_status read_line(tess_line_source *source, bool continuing, tess_buf *text) {
    editor *self = (editor *)source;
    self->continuing = continuing;
    self->abandoned = false;
    int len;
    const char *line = el_gets(self->line, &len);
    if (self->abandoned) return tess_error(TESS_CANCELLED, "the line was abandoned");
    if (!line && len < 0) return tess_error(TESS_IO, "reading the terminal: %s", g_strerror(errno));
    if (!line) {
        fputc('\n', self->screen);
        return TESS_SUCCESS;
    }
    tess_history_add(&self->history, line);
    tess_put(text, tess_str(line));
    return TESS_SUCCESS;
}

static void close_editor(tess_line_source *source) {
    editor *self = (editor *)source;
    el_end(self->line);
    tess_history_close(&self->history);
    g_free(self);
}

static void configure(editor *self) {
    EditLine *line = self->line;
    el_set(line, EL_CLIENTDATA, self);
    el_set(line, EL_PROMPT, prompt);
    el_set(line, EL_EDITOR, "emacs");
    el_set(line, EL_SIGNAL, 1); /* Follow a resized window, and restore the terminal on Ctrl-Z. */
    el_set(line, EL_SAFEREAD, 1);
    el_set(line, EL_HIST, history, self->history.lines);
    el_set(line, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(line, EL_BIND, "\\e[3~", "ed-delete-next-char", NULL);
    el_source(line, NULL); /* The user's ~/.editrc, if any. */
    el_wset(line, EL_ADDFN, L"complete", L"Complete a command or table", complete);
    el_wset(line, EL_ADDFN, L"abandon", L"Abandon the command", abandon);
    el_set(line, EL_BIND, "^I", "complete", NULL);
    el_set(line, EL_BIND, "^C", "abandon", NULL);
    el_set(line, EL_SETTY, "-d", "-intr", NULL);
}

tess_status tess_editor_open(tess_shell *shell, tess_line_source **out) {
    /* In an ASCII locale libedit would silently drop other characters from what is typed. */
    if (strcmp(nl_langinfo(CODESET), "ANSI_X3.4-1968") == 0) setlocale(LC_CTYPE, "C.UTF-8");
    FILE *screen = isatty(STDOUT_FILENO) ? stdout : stderr;
    EditLine *line = el_init("tessera", stdin, screen, stderr);
    if (!line) return tess_error(TESS_IO, "cannot start the line editor; try -n");
    editor *self = g_new(editor, 1);
    *self = (editor){.source = {read_line, close_editor},
                     .shell = shell,
                     .line = line,
                     .screen = screen,
                     .history = tess_history_open()};
    configure(self);
    *out = &self->source;
    return TESS_SUCCESS;
}
