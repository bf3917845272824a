#include "storage/filter_pattern.h"

#include <glib.h>
#include <memory>
#include <re2/re2.h>

struct tess_pattern : RE2 {
    using RE2::RE2;
    Anchor anchor = ANCHOR_BOTH;
};

tess_pattern *tess_pattern_new(const void *text, size_t len, bool search, size_t max_bytes,
                               char **problem) {
    RE2::Options options;
    options.set_encoding(RE2::Options::EncodingLatin1);
    options.set_dot_nl(search);
    options.set_never_capture(true);
    options.set_log_errors(false);
    options.set_max_mem(static_cast<int64_t>(max_bytes));
    re2::StringPiece source(static_cast<const char *>(text), len);
    auto pattern = std::make_unique<tess_pattern>(source, options);
    if (!pattern->ok()) {
        *problem = g_strdup(pattern->error().c_str());
        return nullptr;
    }
    if (search) pattern->anchor = RE2::UNANCHORED;
    return pattern.release();
}

void tess_pattern_free(tess_pattern *pattern) {
    delete pattern;
}

bool tess_pattern_matches(const tess_pattern *pattern, const void *subject, size_t len) {
    re2::StringPiece text(len ? static_cast<const char *>(subject) : "", len);
    return pattern->Match(text, 0, len, pattern->anchor, nullptr, 0);
}
