#include "cli/shell/display.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/text.h"

const char *const tess_form_names[] = {"toStringBinary", "toString", "toHex",  "toBoolean",
                                       "toShort",        "toInt",    "toLong", "toFloat",
                                       "toDouble",       NULL};

/* ---- Bytes ---- */

/* The length of the character that starts `bytes`, or 0 if it could command a terminal, reorder
 * the line, or is not UTF-8. */
static size_t harmless_character_len(tess_slice bytes) {
    gunichar c = g_utf8_get_char_validated((const char *)bytes.ptr, (gssize)MIN(bytes.len, 4));
    bool breaks_or_reorders = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    if (!g_unichar_validate(c) || g_unichar_iscntrl(c) || breaks_or_reorders) return 0;
    return (size_t)g_unichar_to_utf8(c, NULL);
}

static void put_text(tess_buf *buf, tess_slice bytes) {
    for (size_t at = 0; at < bytes.len;) {
        size_t len = harmless_character_len(tess_slice_of(bytes.ptr + at, bytes.len - at));
        if (len)
            tess_put(buf, tess_slice_of(bytes.ptr + at, len));
        else
            tess_put_escaped(buf, tess_slice_of(bytes.ptr + at, 1));
        at += MAX(len, 1);
    }
}

static void put_hex(tess_buf *buf, tess_slice bytes) {
    static const uint8_t digits[] = "0123456789abcdef";
    for (size_t i = 0; i < bytes.len; i++) {
        tess_put_u8(buf, digits[bytes.ptr[i] >> 4]);
        tess_put_u8(buf, digits[bytes.ptr[i] & 15]);
    }
}

int64_t tess_big_endian(tess_slice bytes) {
    uint64_t value = bytes.ptr[0] & 0x80 ? UINT64_MAX : 0;
    for (size_t i = 0; i < bytes.len; i++) value = value << 8 | bytes.ptr[i];
    return (int64_t)value;
}

static void put_integer(tess_buf *buf, tess_slice bytes) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, tess_big_endian(bytes));
    tess_put(buf, tess_str(text));
}

/* The fewest digits that read back as the same number. As in Ruby, a float is widened first. */
static void put_real(tess_buf *buf, tess_slice bytes) {
    union {
        int64_t bits;
        double value;
    } wide = {tess_big_endian(bytes)};
    union {
        int32_t bits;
        float value;
    } narrow = {(int32_t)wide.bits};
    double value = bytes.len == sizeof(float) ? narrow.value : wide.value;
    if (!isfinite(value)) {
        tess_put(buf, tess_str(isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity"));
        return;
    }
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value) break;
    }
    tess_put(buf, tess_str(text));
    if (!strpbrk(text, ".e")) tess_put(buf, tess_str(".0"));
}

static void put_boolean(tess_buf *buf, tess_slice bytes) {
    tess_put(buf, tess_str(bytes.ptr[0] ? "true" : "false"));
}

void tess_put_displayed(tess_buf *buf, tess_slice bytes, tess_form form) {
    static const struct {
        void (*put)(tess_buf *buf, tess_slice bytes);
        size_t len; /* 0 is any. */
    } forms[] = {
        [TESS_FORM_ESCAPED] = {tess_put_escaped, 0},
        [TESS_FORM_TEXT] = {put_text, 0},
        [TESS_FORM_HEX] = {put_hex, 0},
        [TESS_FORM_BOOLEAN] = {put_boolean, 1},
        [TESS_FORM_SHORT] = {put_integer, 2},
        [TESS_FORM_INT] = {put_integer, 4},
        [TESS_FORM_LONG] = {put_integer, 8},
        [TESS_FORM_FLOAT] = {put_real, 4},
        [TESS_FORM_DOUBLE] = {put_real, 8},
    };
    if (forms[form].len && forms[form].len != bytes.len) form = TESS_FORM_ESCAPED;
    forms[form].put(buf, bytes);
}

size_t tess_display_width(tess_slice displayed) {
    size_t width = 0;
    const char *text = (const char *)displayed.ptr;
    for (const char *at = text; at < text + displayed.len; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        width += g_unichar_iszerowidth(c) ? 0 : g_unichar_iswide(c) ? 2 : 1;
    }
    return width;
}

/* ---- Timestamps ---- */

static const struct tess_minute *find_minute(tess_calendar *calendar, time_t second) {
    struct tess_minute *minute =
        &calendar->minutes[(uint64_t)second / 60 % G_N_ELEMENTS(calendar->minutes)];
    if (minute->len && second >= minute->start_s && second < minute->start_s + 60) return minute;
    struct tm local;
    TESS_ASSERT(localtime_r(&second, &local)); /* 63 bits of microseconds fit an int of years. */
    minute->start_s = second - local.tm_sec;
    size_t len = 0;
    if (local.tm_year + 1900 > 9999) minute->text[len++] = '+';
    len += strftime(minute->text + len, sizeof minute->text - len, "%Y-%m-%dT%H:%M", &local);
    minute->len = (uint8_t)len;
    return minute;
}

static void put_field(tess_buf *buf, char separator, int64_t value, size_t digits) {
    uint8_t *out = tess_buf_reserve(buf, digits + 1);
    out[0] = (uint8_t)separator;
    for (size_t i = digits; i > 0; i--, value /= 10) out[i] = (uint8_t)('0' + value % 10);
    buf->len += digits + 1;
}

void tess_put_timestamp(tess_buf *buf, tess_calendar *calendar, int64_t timestamp_us) {
    int64_t second = timestamp_us / 1000000, fraction_us = timestamp_us % 1000000;
    const struct tess_minute *minute = find_minute(calendar, second);
    tess_put(buf, tess_slice_of(minute->text, minute->len));
    if (second > minute->start_s || fraction_us) put_field(buf, ':', second - minute->start_s, 2);
    if (fraction_us % 1000)
        put_field(buf, '.', fraction_us, 6);
    else if (fraction_us)
        put_field(buf, '.', fraction_us / 1000, 3);
}
