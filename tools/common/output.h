/* An output file that appears whole or not at all. */
#ifndef MP_TOOLS_OUTPUT_H
#define MP_TOOLS_OUTPUT_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *path; /* "-" is standard output */
    bool force;       /* replace an existing file */
    bool binary;      /* refuse a terminal */
    char *const *inputs;
    size_t input_count;
} output_request;

/* A tool has one output. Each call says what went wrong itself. output_open gives a descriptor
 * to write to, or -1; the other two close it. A signal removes the unfinished file. */
int output_open(const output_request *request);
bool output_commit(void);
void output_discard(void);

#endif
