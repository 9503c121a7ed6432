#include "tools/mpreport/screen.h"

#include "libfmt/memory_file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define HOME "\033[H"
#define ERASE_REST_OF_LINE "\033[K"
#define ERASE_BELOW "\033[J"

enum { USUAL_HEIGHT = 24, LINES_AROUND_TABLE = 12, FEWEST_ROWS = 3 };

static size_t height(void)
{
    struct winsize window;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_row ? window.ws_row
                                                                           : USUAL_HEIGHT;
}

size_t screen_rows_for_table(void)
{
    return MP_HIGHER(height(), LINES_AROUND_TABLE + FEWEST_ROWS) - LINES_AROUND_TABLE;
}

bool screen_show(const mp_format *format, const mp_report *report, const mp_style *style,
                 const follower *files)
{
    mp_buffer text = {0};
    FILE *page = mp_memory_file_open(&text);
    bool made = page && format->write(page, report, style) && putc(0, page) != EOF;
    made = mp_memory_file_close(page) && made;
    if (made) {
        fputs(HOME, stdout);
        size_t room = files->running ? MP_HIGHER(height(), 3) - 2 : SIZE_MAX;
        /* Erasing first, since erasing after a full line would take its last character. */
        for (char *rest = (char *)text.items, *line;
             room-- && (line = strsep(&rest, "\n")) && rest;)
            printf(ERASE_REST_OF_LINE "%s\n", line);
        printf(ERASE_BELOW "%s", files->running ? "\nStill being written. Ctrl-C leaves." : "");
    }
    free(text.items);
    return made;
}
