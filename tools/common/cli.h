/* What every tool shares: exit codes, diagnostics and standard output. */
#ifndef MP_TOOLS_CLI_H
#define MP_TOOLS_CLI_H

#include <mp/format.h>

enum {
    KEEP_GOING = -1, /* no exit yet, as after good arguments */
    EXIT_DONE = 0,
    EXIT_INCOMPLETE = 1,
    EXIT_USAGE = 2, /* also an I/O error, or no memory */
    EXIT_CORRUPT = 3,
    EXIT_UNSUPPORTED = 4
};

/* Call first. `usage` is the text of --help. From here on, a closed pipe or a file size limit fails
 * the write instead of ending the process: test ferror(stdout) in long loops. */
void cli_start(const char *tool, const char *usage);

/* Prints "TOOL: message" as one line on stderr, with control bytes and invalid UTF-8 escaped. */
void cli_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* cli_say as a library's callback. It needs no context. */
void cli_warn(void *context, const char *message);

/* As cli_say, with a pointer to --help. Returns EXIT_USAGE. */
int cli_usage_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says so, and returns EXIT_USAGE. */
int cli_out_of_memory(void);

/* For what getopt_long returned that the tool does not handle itself: 'h' (--help), 'V'
 * (--version), ':' and '?'. The short options must start with ':'. Returns the exit code. */
int cli_other_option(int option, char *const *argv);

/* The exit code for a verdict or a failure. */
int cli_exit_code(mp_status status);

/* Flushes stdout and returns the exit code: `status`, or EXIT_USAGE if output failed. A closed
 * pipe is no failure and gets no message. */
int cli_finish(int status);

/* The path as the user would type it here. */
const char *cli_short_path(const char *path);

#endif
