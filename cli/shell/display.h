/* How bytes and timestamps are shown. No form lets a control character through. */
#pragma once

#include "base/base.h"

typedef enum {
    TESS_FORM_ESCAPED, /* Printable ASCII, and \xNN for the rest. */
    TESS_FORM_TEXT,    /* Also keeps backslashes and printable UTF-8. */
    TESS_FORM_HEX,
    TESS_FORM_BOOLEAN,
    TESS_FORM_SHORT,
    TESS_FORM_INT,
    TESS_FORM_LONG,
    TESS_FORM_FLOAT,
    TESS_FORM_DOUBLE,
} tess_form;

/* HBase's name for each form, such as "toLong", and then NULL. */
extern const char *const tess_form_names[];

/* Bytes of the wrong length for a numeric form are shown escaped. */
void tess_put_displayed(tess_buf *buf, tess_slice bytes, tess_form form);
size_t tess_display_width(tess_slice displayed); /* In a terminal's columns. */
int64_t tess_big_endian(tess_slice bytes);       /* Signed; of 1 to 8 bytes. */

/* Remembers how recent minutes are written, to keep time zone work out of a scan's inner loop.
 * A zeroed one is ready. */
typedef struct {
    struct tess_minute {
        int64_t start_s;
        uint8_t len;
        char text[23];
    } minutes[1024];
} tess_calendar;

/* ISO local time. As in Java, seconds and fractions are left out when they are zero. */
void tess_put_timestamp(tess_buf *buf, tess_calendar *calendar, int64_t timestamp_us);
