/* A line of progress on stderr, shown only on a terminal and only when the work is slow. */
#ifndef MP_TOOLS_PROGRESS_H
#define MP_TOOLS_PROGRESS_H

#include <stdint.h>

/* Names the work, as in "reading" and a file's name (or NULL). The strings must stay valid.
 * With a NULL verb it is progress_end, so it fits mp_phase_listener. */
void progress_begin(const char *verb, const char *subject);

/* Fits mp_reader_options.progress; the context is unused. */
void progress_update(void *context, uint64_t done, uint64_t total);

/* Erases the line and stays quiet until the next progress_begin. */
void progress_end(void);

/* Erases the line, so that other text can be printed. */
void progress_erase(void);

#endif
