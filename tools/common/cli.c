#include "tools/common/cli.h"

#include "lib/base/text.h"
#include "tools/common/progress.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

static const char *tool_name = "mp", *usage_text = "";

/* The preload library looks for this, in case its variables are still set in the user's shell. */
__attribute__((visibility("default"))) const char mp_never_capture = 1;

static void do_nothing(int number)
{
    (void)number;
}

/* Unlike an ignored signal, a handled one is back to normal in a program that we start. */
static void survive(int number)
{
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0 || action.sa_handler != SIG_DFL)
        return;
    action = (struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART};
    sigaction(number, &action, NULL);
}

void cli_start(const char *tool, const char *usage)
{
    /* One write for each line, so that lines of several processes do not mix. */
    static char stderr_buffer[BUFSIZ];
    setvbuf(stderr, stderr_buffer, _IOLBF, sizeof stderr_buffer);
    tool_name = tool;
    usage_text = usage;
    opterr = 0;
    survive(SIGPIPE);
    survive(SIGXFSZ);
}

/* Takes no memory, since it reports the lack of it. */
__attribute__((format(printf, 1, 0))) static void begin_line(const char *format, va_list arguments)
{
    char message[4 * PATH_MAX];
    int length = vsnprintf(message, sizeof message, format, arguments);
    progress_erase();
    fprintf(stderr, "%s: ", tool_name);
    mp_text_write(stderr, MP_TEXT_TERMINAL, message);
    if (length >= (int)sizeof message)
        fputs("...", stderr);
}

void cli_say(const char *format, ...)
{
    int saved_errno = errno;
    va_list arguments;
    va_start(arguments, format);
    begin_line(format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    errno = saved_errno;
}

void cli_warn(void *context, const char *message)
{
    (void)context;
    cli_say("%s", message);
}

int cli_usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    begin_line(format, arguments);
    va_end(arguments);
    fprintf(stderr, " (see %s --help)\n", tool_name);
    return EXIT_USAGE;
}

int cli_out_of_memory(void)
{
    cli_say("out of memory");
    return EXIT_USAGE;
}

int cli_other_option(int option, char *const *argv)
{
    if (option == 'h') {
        fputs(usage_text, stdout);
        return cli_finish(EXIT_DONE);
    }
    if (option == 'V') {
        printf("%s %s (capture format %d)\n", tool_name, MP_VERSION, MP_FORMAT_VERSION);
        return cli_finish(EXIT_DONE);
    }
    const char *word = argv[optind - 1];
    if (option == ':')
        return cli_usage_error("%s needs a value", word);
    const char *value = strncmp(word, "--", 2) == 0 ? strchr(word, '=') : NULL;
    /* Inside a group of short options, optind has not moved on, so `word` may be an earlier one. */
    bool in_group = argv[optind] && argv[optind][0] == '-' && argv[optind][1] != '-' &&
                    optopt <= UCHAR_MAX && strchr(argv[optind], optopt);
    if (optopt && value && !in_group)
        return cli_usage_error("%.*s takes no value", (int)(value - word), word);
    if (optopt)
        return cli_usage_error("unknown option -%c", optopt);
    const int length = (int)strcspn(word, "=");
    if (memmem(usage_text, strlen(usage_text), word, (size_t)length))
        return cli_usage_error("%.*s is short for several options; spell it out", length, word);
    return cli_usage_error("unknown option %s", word);
}

int cli_exit_code(mp_status status)
{
    switch (status) {
    case MP_OK:
    case MP_END:
        return EXIT_DONE;
    case MP_TRUNCATED:
        return EXIT_INCOMPLETE;
    case MP_CORRUPT:
        return EXIT_CORRUPT;
    case MP_UNSUPPORTED:
    case MP_NOT_CAPTURE:
    case MP_LIMIT:
        return EXIT_UNSUPPORTED;
    default:
        return EXIT_USAGE;
    }
}

/* errno may be long gone, so ask the descriptor. */
static bool stdout_has_no_reader(void)
{
    struct pollfd out = {.fd = STDOUT_FILENO, .events = POLLOUT};
    return poll(&out, 1, 0) == 1 && (out.revents & (POLLERR | POLLHUP));
}

int cli_finish(int status)
{
    int cause = errno ? errno : EIO;
    progress_end();
    if (fflush(stdout) != 0)
        cause = errno;
    if (!ferror(stdout) || stdout_has_no_reader())
        return status;
    cli_say("cannot write to standard output: %s", strerror(cause));
    return EXIT_USAGE;
}

const char *cli_short_path(const char *path)
{
    static char here[PATH_MAX];
    if (!here[0] && !getcwd(here, sizeof here))
        return path;
    size_t length = strlen(here);
    bool is_below = strncmp(path, here, length) == 0 && path[length] == '/';
    return is_below && path[length + 1] != '-' ? path + length + 1 : path;
}
