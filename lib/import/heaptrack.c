/* heaptrack's files are lines: a letter, then numbers in hexadecimal.
 *
 * Strings (s), code locations (i) and traces (t) count from 1. A class of blocks (a) is a size and
 * a trace, and counts from 0. An allocation (+) or a free (-) names only its class. */
#include "lib/import/heaptrack.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_VERSION = 1, SIZED_STRINGS_VERSION = 3, NEWEST_VERSION = 3 };

/* A made-up address holds the class, then the block's place among the live ones of that class. */
enum { CLASS_SHIFT = 36, PLACE_SHIFT = 4, MOST_CLASSES = (1 << 28) - 1 };

typedef struct {
    uint64_t size;
    uint32_t stack, live;
} block_class;

typedef MP_VECTOR(uint32_t) id_list;

typedef struct {
    mp_import_job *job;
    mp_import_input *input;
    uint64_t version, page_size;
    id_list strings, stacks;
    mp_map system_modules; /* by string id */
    id_list frames;        /* of each location: a 0, then its frames from the innermost */
    id_list locations;     /* where in `frames` its outermost one is */
    MP_VECTOR(block_class) classes;
    bool whole;
} parser;

static int digit_value(uint8_t c)
{
    return c >= '0' && c <= '9' ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static bool has_number(parser *in)
{
    return mp_input_peek(in->input) == ' ';
}

static uint64_t number(parser *in)
{
    uint64_t value = 0;
    unsigned digits = 0;
    if (mp_input_byte(in->input) == ' ')
        for (int digit; (digit = digit_value(mp_input_peek(in->input))) >= 0; digits++) {
            value = value << 4 | (unsigned)digit;
            mp_input_byte(in->input);
        }
    if (!mp_input_has_more(in->input))
        in->input->ended = true;
    if (!digits || digits > 16)
        mp_job_damaged(in->job, "a malformed number");
    return value;
}

/* True if the line was whole and well formed. */
static bool end_line(parser *in)
{
    if (mp_input_byte(in->input) != '\n')
        mp_job_damaged(in->job, "a malformed line");
    return mp_job_sound(in->job);
}

/* Reads an entry's number, and gives the entry; 0 gives 0. */
static uint32_t entry(parser *in, const id_list *list)
{
    uint64_t place = number(in);
    if (place <= list->count)
        return place ? list->items[place - 1] : 0;
    mp_job_damaged(in->job, "a reference to nothing");
    return 0;
}

static void append(parser *in, id_list *list, uint32_t id)
{
    mp_job_allocated(in->job, MP_PUSH(in->job->allocator, *list, id));
}

static void read_string(parser *in)
{
    bool sized = in->version >= SIZED_STRINGS_VERSION;
    uint64_t size = sized ? number(in) : 0;
    if (mp_input_byte(in->input) != ' ')
        mp_job_damaged(in->job, "a malformed line");
    if (sized) {
        mp_input_sized(in->input, size, in->job->text);
        end_line(in);
    } else {
        mp_input_until(in->input, '\n', in->job->text);
    }
    if (!mp_job_sound(in->job))
        return;
    uint32_t id = mp_job_string(in->job, in->job->text);
    append(in, &in->strings, id);
    const mp_import_options *options = in->job->options;
    if (in->job->text[0] == '/' && options->is_system_module &&
        mp_map_find(&in->system_modules, id) == MP_NOWHERE &&
        options->is_system_module(in->job->text))
        mp_job_allocated(in->job, mp_map_add(in->job->allocator, &in->system_modules, id, 0));
}

/* The module's load address is not in the file, so the code's address is not stored. It only keeps
 * apart the frames, and so the classes, of two calls that read the same. */
static void read_location(parser *in)
{
    uint64_t address = number(in);
    uint32_t module = entry(in, &in->strings);
    bool of_system = mp_map_find(&in->system_modules, module) != MP_NOWHERE;
    append(in, &in->frames, 0);
    do {
        mp_frame frame = {.kind = MP_FRAME_NAMED, .address = address};
        frame.function = has_number(in) ? entry(in, &in->strings) : 0;
        if (has_number(in)) {
            frame.file = entry(in, &in->strings);
            uint64_t line = number(in);
            frame.line = line <= INT32_MAX ? (uint32_t)line : 0;
        }
        if (of_system || !frame.file) {
            frame.file = module;
            frame.line = 0;
        }
        append(in, &in->frames, mp_job_frame(in->job, frame));
    } while (mp_job_sound(in->job) && has_number(in));
    if (in->frames.count > UINT32_MAX)
        mp_job_fail(in->job, MP_LIMIT, NULL, "it has over four billion frames");
    if (end_line(in))
        append(in, &in->locations, (uint32_t)(in->frames.count - 1));
}

static void read_trace(parser *in)
{
    uint32_t at = entry(in, &in->locations);
    uint32_t stack = entry(in, &in->stacks);
    if (!end_line(in))
        return;
    for (; at && in->frames.items[at]; at--)
        stack = mp_job_stack(in->job, stack, in->frames.items[at]);
    append(in, &in->stacks, stack);
}

static void read_class(parser *in)
{
    block_class class = {.size = number(in)};
    class.stack = entry(in, &in->stacks);
    if (in->classes.count == MOST_CLASSES)
        mp_job_fail(in->job, MP_LIMIT, NULL, "it has over %d pairs of size and stack",
                    MOST_CLASSES);
    if (end_line(in))
        mp_job_allocated(in->job, MP_PUSH(in->job->allocator, in->classes, class));
}

/* Which block of its class a free ends is not recorded. The newest is the likeliest. */
static void read_block(parser *in, bool allocated)
{
    uint64_t index = number(in);
    if (!end_line(in))
        return;
    if (index >= in->classes.count) {
        mp_job_damaged(in->job, "a reference to nothing");
        return;
    }
    block_class *class = &in->classes.items[index];
    if (allocated && class->live == UINT32_MAX)
        mp_job_fail(in->job, MP_LIMIT, NULL, "it has over four billion equal blocks live at once");
    if (!allocated && !class->live)
        mp_job_damaged(in->job, "a free of no block");
    uint64_t place = allocated ? class->live++ : --class->live;
    mp_job_event(in->job, (mp_event){.type = allocated ? MP_EVENT_ALLOC : MP_EVENT_FREE,
                                     .kind = allocated ? MP_CALL_MALLOC : MP_CALL_FREE,
                                     .address = (index + 1) << CLASS_SHIFT | place << PLACE_SHIFT,
                                     .size = class->size,
                                     .stack = class->stack});
}

static void read_time(parser *in)
{
    uint64_t milliseconds = number(in);
    if (end_line(in))
        mp_job_advance(in->job, milliseconds);
}

static void read_resident_pages(parser *in)
{
    uint64_t size = number(in) * in->page_size;
    if (end_line(in) && in->page_size)
        mp_job_event(in->job,
                     (mp_event){.type = MP_EVENT_GAUGE, .kind = MP_GAUGE_RSS, .size = size});
}

static void read_line(parser *in)
{
    uint8_t letter = mp_input_byte(in->input);
    switch (letter) {
    case '+':
    case '-':
        read_block(in, letter == '+');
        break;
    case 's':
        read_string(in);
        break;
    case 'i':
        read_location(in);
        break;
    case 't':
        read_trace(in);
        break;
    case 'a':
        read_class(in);
        break;
    case 'c':
        read_time(in);
        break;
    case 'R':
        read_resident_pages(in);
        break;
    case '#': /* a comment; the file ends in one that counts the locations */
        mp_input_until(in->input, '\n', in->job->text);
        in->whole = mp_job_sound(in->job) && strncmp(in->job->text, " ips: ", 6) == 0;
        return;
    case '\n':
        return;
    default:
        mp_job_damaged(in->job, "a line of an unknown kind");
    }
    in->whole = false;
}

static void read_version(parser *in)
{
    mp_input_byte(in->input);
    uint64_t release = number(in);
    /* Before 1.0, the first version of the format was written as this release alone. */
    in->version = has_number(in) ? number(in) : release == 0x10200;
    if (!end_line(in))
        return;
    snprintf(in->job->report->source, sizeof in->job->report->source,
             "heaptrack (format version %" PRIu64 ")", in->version);
    if (in->version < OLDEST_VERSION || in->version > NEWEST_VERSION)
        mp_job_fail(in->job, MP_UNSUPPORTED, "read it with heaptrack_print",
                    "it is in heaptrack's format version %" PRIu64
                    ", and only %d to %d can be imported",
                    in->version, OLDEST_VERSION, NEWEST_VERSION);
}

static bool is_system_line(const char *line)
{
    return line[0] == 'I' && line[1] == ' ' && !line[1 + strspn(line + 1, " 0123456789abcdef")];
}

/* The command's own line breaks are not escaped, so it lasts until the line on the system. */
static void read_command(parser *in, mp_input_text command)
{
    char *line = in->job->text;
    mp_input_byte(in->input);
    mp_input_until(in->input, '\n', command);
    for (size_t length = strlen(command); mp_job_sound(in->job);) {
        mp_input_until(in->input, '\n', line);
        if (is_system_line(line)) {
            in->page_size = strtoull(line + 1, NULL, 16);
            return;
        }
        length += (size_t)snprintf(command + length, MP_MAX_TEXT + 1 - length, "\n%s", line);
        if (length > MP_MAX_TEXT)
            mp_job_damaged(in->job, "a command without an end");
    }
}

static void read_header(parser *in, mp_input_text command)
{
    mp_import_job *job = in->job;
    mp_stream_header header = {.start = job->options->start,
                               .flags = MP_STREAM_NATIVE_STACKS | MP_STREAM_MADE_UP_ADDRESSES |
                                        MP_STREAM_UNKNOWN_THREADS};
    read_version(in);
    while (mp_job_next_record(job)) {
        uint8_t letter = mp_input_peek(in->input);
        if (letter == 'x' || letter == 'm') {
            mp_job_fail(job, MP_UNSUPPORTED, "pass it through heaptrack_interpret first",
                        "it is a raw heaptrack file, which has no names yet");
        } else if (letter == 'X') {
            read_command(in, command);
        } else if (letter == 'I' || letter == 'S' || letter == 'A') {
            /* The system, a suppression, or the news that heaptrack attached late. */
            mp_input_until(in->input, '\n', job->text);
            in->page_size = letter == 'I' ? strtoull(job->text + 1, NULL, 16) : in->page_size;
            header.flags |= letter == 'A' ? MP_STREAM_LATE_START : 0;
        } else {
            header.page_size = (uint32_t)in->page_size;
            mp_job_begin(job, header, command);
            return;
        }
    }
}

void mp_import_heaptrack(mp_import_job *job)
{
    parser in = {.job = job, .input = &job->input};
    char *command = mp_zeroed(job->allocator, sizeof(mp_input_text));
    if (mp_job_allocated(job, command))
        read_header(&in, command);
    while (mp_job_next_record(job))
        read_line(&in);
    mp_job_end(job, in.whole && mp_job_sound(job), NULL);
    mp_release(job->allocator, command);
    MP_CLEAR(job->allocator, in.strings);
    mp_map_clear(job->allocator, &in.system_modules);
    MP_CLEAR(job->allocator, in.stacks);
    MP_CLEAR(job->allocator, in.frames);
    MP_CLEAR(job->allocator, in.locations);
    MP_CLEAR(job->allocator, in.classes);
}
