/* An output file that appears whole or not at all. It is no more open than the umask, its inputs
 * and the file that it replaces. */
#ifndef MP_TOOLS_OUTPUT_H
#define MP_TOOLS_OUTPUT_H

#include <mp/format.h>

typedef struct {
    const char *path; /* "-" is standard output */
    bool force;       /* replace an existing file */
    bool binary;      /* refuse a terminal */
    char *const *inputs;
    size_t input_count;
    /* Inputs too, but private whatever their capture's mode is; or NULL. */
    const char *tail, *tail_pointer;
} output_request;

/* A tool has one output. Each call says what went wrong itself. output_open gives a descriptor
 * to write to, or -1; the other two close it. A signal removes the unfinished file. */
int output_open(const output_request *request);
bool output_commit(void);
void output_discard(void);

/* These two hold from output_open on. The name is for messages. */
const char *output_name(void);
bool output_is_stdout(void);

/* A sink into the open output, how many bytes it has taken, and why it failed (or 0). */
mp_sink output_sink(void);
uint64_t output_size(void);
int output_errno(void);

/* For an output that a child process writes. The first says whether that could be taken back. The
 * child ends with the second. The third then accepts what it wrote, or else empties the file. */
bool output_can_be_redone(void);
bool output_flush(void);
void output_take_over(bool accept);

/* Says why a write to the output failed. Returns the exit code. */
int output_failed(int sys_errno);

#endif
