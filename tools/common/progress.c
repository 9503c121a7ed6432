#include "tools/common/progress.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

#include <stdbool.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_DELAY_MS = 500, REDRAW_MS = 100, SUBJECT_BYTES = 40 };

static struct {
    const char *verb, *subject;
    uint64_t next_draw_ms;
    bool drawn;
} line;

static uint64_t now_ms(void)
{
    return mp_monotonic_now() / 1000000;
}

void progress_begin(const char *verb, const char *subject)
{
    if (!verb) {
        progress_end();
        return;
    }
    /* A job in the background must not scribble over the prompt. */
    line.verb = tcgetpgrp(STDERR_FILENO) == getpgrp() ? verb : NULL;
    line.subject = subject ? subject : "";
    if (!line.next_draw_ms)
        line.next_draw_ms = now_ms() + FIRST_DELAY_MS;
}

/* A line that wraps could not be erased. */
static const char *last_part(const char *subject)
{
    size_t length = strlen(subject);
    if (length <= SUBJECT_BYTES)
        return subject;
    subject += length - SUBJECT_BYTES;
    while ((*subject & 0xc0) == 0x80)
        subject++;
    return subject;
}

void progress_update(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    if (!line.verb || now_ms() < line.next_draw_ms)
        return;
    line.next_draw_ms = now_ms() + REDRAW_MS;
    char subject[SUBJECT_BYTES + 1];
    mp_text_escape(subject, sizeof subject, MP_TEXT_TERMINAL, last_part(line.subject));
    fprintf(stderr, "\r%s%s%s: %s", line.verb, *subject ? " " : "", subject,
            mp_text_bytes(done).text);
    if (done <= total && total)
        fprintf(stderr, " (%.0f%%)", 100.0 * (double)done / (double)total);
    fputs("\033[K", stderr);
    fflush(stderr);
    line.drawn = true;
}

void progress_erase(void)
{
    if (!line.drawn)
        return;
    fputs("\r\033[K", stderr);
    fflush(stderr);
    line.drawn = false;
}

void progress_end(void)
{
    progress_erase();
    line.verb = NULL;
}
