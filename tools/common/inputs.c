#include "tools/common/inputs.h"

#include "libfmt/tail/recover.h"
#include "tools/common/cli.h"
#include "tools/common/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_tail(const char *name)
{
    struct stat file;
    if (stat(name, &file) != 0 || !S_ISREG(file.st_mode))
        return false;
    char start[sizeof MP_TAIL_SIGNATURE - 1] = {0};
    int fd = open(name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool whole = read(fd, start, sizeof start) == (ssize_t)sizeof start;
    close(fd);
    return whole && memcmp(start, MP_TAIL_SIGNATURE, sizeof start) == 0;
}

static void say_error(const char *name, mp_error error)
{
    if (error.status == MP_NOMEM || !name)
        cli_say("%s", error.sys_errno ? strerror(error.sys_errno) : mp_status_name(error.status));
    else if (error.rule)
        cli_say("%s: offset %" PRIu64 ": %s [%s]; mpcheck tells more", name, error.offset,
                mp_status_name(error.status), error.rule);
    else
        cli_say("%s: cannot read: %s", name, strerror(error.sys_errno));
}

static int add_input(mp_reader *reader, const char *name)
{
    bool standard = strcmp(name, "-") == 0;
    if (standard && isatty(STDIN_FILENO))
        return cli_usage_error("name a capture, or pipe one in");
    if (!standard && is_tail(name)) {
        cli_say("%s: skipped: it is the tail of a capture, which only mprepair uses", name);
        return EXIT_DONE;
    }
    name = standard ? "standard input" : name;
    progress_begin("reading", name);
    mp_status status =
        standard ? mp_reader_add_fd(reader, STDIN_FILENO, name) : mp_reader_add_path(reader, name);
    progress_end();
    if (status != MP_OK)
        say_error(name, mp_reader_error(reader, NULL));
    return cli_exit_code(status);
}

int inputs_open(char *const *names, size_t count, bool use_index, mp_reader **reader)
{
    mp_reader_options options = {.use_index = use_index, .progress = progress_update};
    if (mp_reader_new(&options, reader) != MP_OK) {
        cli_say("out of memory");
        return EXIT_USAGE;
    }
    int worst = count ? EXIT_DONE : add_input(*reader, "-");
    for (size_t i = 0; i < count; i++) {
        int code = add_input(*reader, names[i]);
        worst = code > worst ? code : worst;
    }
    if (worst == EXIT_DONE && mp_reader_input_count(*reader) == 0)
        worst = EXIT_UNSUPPORTED;
    if (worst == EXIT_DONE && mp_reader_start(*reader) != MP_OK)
        worst = inputs_failed(*reader);
    if (worst != EXIT_DONE) {
        mp_reader_free(*reader);
        *reader = NULL;
    }
    return worst;
}

int inputs_failed(const mp_reader *reader)
{
    size_t input;
    mp_error error = mp_reader_error(reader, &input);
    say_error(input < mp_reader_input_count(reader) ? mp_reader_input(reader, input)->name : NULL,
              error);
    return error.status == MP_OK ? EXIT_USAGE : cli_exit_code(error.status);
}

int inputs_verdict(mp_reader *reader, bool strict)
{
    int worst = EXIT_DONE;
    for (size_t i = 0; i < mp_reader_input_count(reader); i++) {
        const mp_input_report *input = mp_reader_input(reader, i);
        int code = cli_exit_code(input->verdict.status);
        if (code != EXIT_DONE)
            say_error(input->name, input->verdict);
        else if (strict && !input->complete)
            cli_say("%s: valid, but it records a loss; mpcheck tells more", input->name);
        if (code <= EXIT_INCOMPLETE)
            code = strict && !input->complete ? EXIT_INCOMPLETE : EXIT_DONE;
        worst = code > worst ? code : worst;
    }
    return worst;
}
