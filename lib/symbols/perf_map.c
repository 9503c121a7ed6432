#include "lib/symbols/perf_map.h"

#include "lib/base/hash.h"
#include "lib/symbols/demangle.h"
#include "lib/symbols/extras.h"
#include "lib/symbols/jit_names.h"
#include "lib/tail/owner.h"
#include "libfmt/evidence.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SECOND UINT64_C(1000000000)
#define FILE_CLOCK_LAG (SECOND / 50) /* a file's time is that of the kernel's last tick */

enum { MOST_RIVALS = 3 };

typedef struct {
    uint64_t address;
    mp_symbol rivals[MOST_RIVALS]; /* the functions that were there */
    size_t count;                  /* one more than the most, if there were more */
} jit_address;

typedef struct {
    mp_store *store;
    mp_texts *texts;
    MP_VECTOR(jit_address) wanted; /* in rising order */
} map_reading;

static bool continues(const mp_stream *later, const mp_stream *earlier)
{
    return (later->header.link == MP_LINK_ROTATION || later->header.link == MP_LINK_WINDOW) &&
           later->header.linked_stream == earlier->header.id;
}

/* The last time at which the stream's program can have written to its map. */
static uint64_t latest_write(const mp_reader *reader, size_t stream)
{
    const mp_stream *last = mp_reader_stream(reader, stream);
    for (size_t i = stream + 1; i < mp_reader_stream_count(reader); i++)
        if (continues(mp_reader_stream(reader, i), last))
            last = mp_reader_stream(reader, i);
    switch (last->ending.reason) {
    case MP_END_EXEC: /* the next program has the same pid, and may write at once */
        return last->ending.time - FILE_CLOCK_LAG;
    case MP_END_EXIT:
    case MP_END_SIGNAL:
    case MP_END_UNKNOWN:
        return last->ending.time + SECOND;
    default: /* it ran on, and mprun names a closed file at once */
        return last->ending.time + 60 * SECOND;
    }
}

/* Otherwise the file is that of an earlier or a later process with the same pid. */
static bool was_written_by(const mp_reader *reader, size_t stream, const struct stat *file)
{
    const mp_stream_header *header = &mp_reader_stream(reader, stream)->header;
    bool began_late = header->flags & MP_STREAM_LATE_START || header->link == MP_LINK_ROTATION;
    uint64_t written = (uint64_t)file->st_mtim.tv_sec * SECOND + (uint64_t)file->st_mtim.tv_nsec;
    return written + FILE_CLOCK_LAG >= (began_late ? header->origin : header->start) &&
           written <= latest_write(reader, stream);
}

static bool ran_since_this_boot(const mp_stream_header *header)
{
    mp_owner self = mp_owner_self();
    return *header->boot_id && strcmp(header->boot_id, self.boot_id) == 0;
}

/* NULL if the stream has no map that can be used; then there may be a warning. */
static FILE *open_map(const map_reading *reading, const mp_reader *reader, size_t stream,
                      const char **warning)
{
    const mp_stream_header *header = &mp_reader_stream(reader, stream)->header;
    char path[32], text[256];
    snprintf(path, sizeof path, "/tmp/perf-%" PRIu32 ".map", header->pid);
    struct stat file;
    if (!ran_since_this_boot(header) || lstat(path, &file) != 0 ||
        !was_written_by(reader, stream, &file))
        return NULL;
    /* Anyone can write to /tmp, so what counts is the file that was in fact opened. */
    int fd =
        S_ISREG(file.st_mode) ? open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
    FILE *map = NULL;
    if (fd >= 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode) &&
        (file.st_uid == geteuid() || file.st_uid == 0) && (map = fdopen(fd, "r")))
        return map;
    snprintf(text, sizeof text,
             "%s: no names for JIT code (%s); the user who ran the program must own this file, and "
             "read the capture",
             path,
             !S_ISREG(file.st_mode) ? "not a regular file"
             : fd < 0               ? strerror(errno)
                                    : "it is another user's");
    *warning = mp_intern(reading->store, reading->texts, text);
    if (fd >= 0)
        close(fd);
    return NULL;
}

/* One function is listed again each time that it is compiled. */
static void add_rival(jit_address *wanted, mp_symbol symbol)
{
    for (size_t i = 0; i < MP_LOWER(wanted->count, MOST_RIVALS); i++) {
        const mp_symbol *known = &wanted->rivals[i];
        if (known->function == symbol.function && known->file == symbol.file &&
            known->line == symbol.line)
            return;
    }
    if (wanted->count < MOST_RIVALS)
        wanted->rivals[wanted->count] = symbol;
    wanted->count += wanted->count <= MOST_RIVALS;
}

static size_t first_from(const map_reading *reading, uint64_t address)
{
    size_t low = 0, high = reading->wanted.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (reading->wanted.items[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* "START SIZE NAME", in hexadecimal. */
static void read_line(map_reading *reading, char *line)
{
    char *size_text, *name;
    uint64_t start = strtoull(line, &size_text, 16), size = strtoull(size_text, &name, 16);
    if (*size_text != ' ' || *name != ' ')
        return;
    name += strspn(name, " ");
    name[MP_LOWER(strcspn(name, "\r\n"), MP_NAME_SIZE - 1)] = '\0';
    jit_address *all = reading->wanted.items;
    mp_symbol symbol = {0};
    for (size_t i = first_from(reading, start);
         *name && i < reading->wanted.count && all[i].address - start < size; i++) {
        if (!symbol.function) {
            symbol = mp_parse_jit_name(name);
            symbol.function = mp_intern(reading->store, reading->texts, symbol.function);
            symbol.file = mp_intern(reading->store, reading->texts, symbol.file);
        }
        add_rival(&all[i], symbol);
    }
}

static void read_map(map_reading *reading, FILE *map)
{
    char *line = NULL;
    size_t room = 0;
    /* A line without its end is still being written. */
    for (ssize_t length; (length = getline(&line, &room, map)) > 0 && line[length - 1] == '\n';)
        read_line(reading, line);
    free(line);
    fclose(map);
}

static mp_symbol name_of(const map_reading *reading, const jit_address *wanted)
{
    if (wanted->count == 1)
        return wanted->rivals[0];
    if (!wanted->count || wanted->count > MOST_RIVALS)
        return (mp_symbol){"", "", 0};
    char name[MP_NAME_SIZE];
    int length = 0;
    for (size_t i = 0; i < wanted->count; i++)
        length += sprintf(name + length, "%s%.1000s%s", i ? " or " : "[",
                          wanted->rivals[i].function, i + 1 == wanted->count ? "]" : "");
    return (mp_symbol){mp_intern(reading->store, reading->texts, name), "", 0};
}

static int compare_jit_addresses(const void *left, const void *right)
{
    const jit_address *a = left, *b = right;
    return MP_ORDER(a->address, b->address);
}

static uint64_t key_of(const mp_reader *reader, size_t stream, uint64_t address)
{
    return mp_digest_next(mp_reader_stream(reader, stream)->header.id, address);
}

static void answer_stream(map_reading *reading, mp_perf_maps *maps, const mp_reader *reader,
                          size_t stream)
{
    mp_store *store = reading->store;
    mp_frame frame;
    for (uint32_t id = 0; (id = mp_reader_next_frame(reader, stream, id));)
        if (mp_reader_frame(reader, stream, id, &frame) && mp_is_jit_frame(&frame))
            MP_PUSH(store, reading->wanted, (jit_address){.address = frame.address});
    MP_SORT(reading->wanted, compare_jit_addresses);
    mp_jit_answer answer = {.warning = ""};
    FILE *map = open_map(reading, reader, stream, &answer.warning);
    answer.has_map = map;
    if (map)
        read_map(reading, map);
    for (size_t i = 0; i < reading->wanted.count; i++) {
        uint64_t key = key_of(reader, stream, reading->wanted.items[i].address);
        answer.symbol = name_of(reading, &reading->wanted.items[i]);
        if (mp_map_find(&maps->indexes, key) == MP_NOWHERE && MP_PUSH(store, maps->answers, answer))
            mp_store_put(store, &maps->indexes, key, maps->answers.count - 1);
    }
    MP_CLEAR(&store->allocator, reading->wanted);
}

void mp_perf_maps_ask(mp_store *store, mp_texts *texts, mp_perf_maps *maps, const mp_reader *reader,
                      size_t stream, uint64_t address, mp_answer *answer)
{
    uint64_t key = key_of(reader, stream, address);
    uint32_t index;
    if (!mp_store_get(&maps->indexes, key, &index))
        answer_stream(&(map_reading){.store = store, .texts = texts}, maps, reader, stream);
    *answer = (mp_answer){.warning = ""};
    if (!mp_store_get(&maps->indexes, key, &index))
        return;
    const mp_jit_answer *known = &maps->answers.items[index];
    *answer = (mp_answer){.symbols = &known->symbol,
                          .count = *known->symbol.function != '\0',
                          .warning = known->warning,
                          .has_file = known->has_map};
}

void mp_perf_maps_free(mp_store *store, mp_perf_maps *maps)
{
    MP_CLEAR(&store->allocator, maps->answers);
    mp_map_clear(&store->allocator, &maps->indexes);
}
