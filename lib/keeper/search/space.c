#include "lib/keeper/search/space.h"

#include "lib/base/os.h"
#include "lib/session/resident/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <mp/format.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

enum { WORD = 8, LINE = 4096, LINES = 2048, MOST_LINES_AHEAD = 32, RUN = 128 << 10 };

static int open_in_proc(uint32_t proc_id, const char *name)
{
    char path[MP_PROC_PATH_MAX];
    return mp_os_open(mp_proc_path(path, proc_id, name), O_RDONLY, 0);
}

int mp_space_open(mp_address_space *space, uint32_t proc_id)
{
    int fd = open_in_proc(proc_id, "mem");
    *space = (mp_address_space){.fd = fd, .original_fd = fd};
    return fd < 0 ? errno : 0;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Reading a device's memory may have effects. */
static bool is_special(const char *name)
{
    if (*name == '[')
        return !starts_with(name, "[heap") && !starts_with(name, "[stack") &&
               !starts_with(name, "[anon");
    return starts_with(name, "anon_inode:") ||
           (starts_with(name, "/dev/") && !starts_with(name, "/dev/zero") &&
            !starts_with(name, "/dev/shm/") && !starts_with(name, "/dev/hugepages/"));
}

static mp_space_mapping parse_mapping(char *line)
{
    enum { FIELDS_BEFORE_NAME = 4 };
    mp_space_mapping mapping = {.start = strtoull(line, &line, 16)};
    mapping.end = strtoull(line + (*line != 0), &line, 16);
    const char *rights = line + strspn(line, " "), *name = rights;
    if (strlen(rights) < sizeof "rwxp")
        return mapping;
    for (int field = 0; field < FIELDS_BEFORE_NAME; field++) {
        mapping.inode = strtoull(name, NULL, 10); /* the last of them */
        name += strcspn(name, " \n");
        name += strspn(name, " \n");
    }
    const char *base = strrchr(name, '/');
    mapping.readable = rights[0] == 'r';
    mapping.writable = rights[1] == 'w';
    mapping.executable = rights[2] == 'x';
    mapping.shared = rights[3] == 's';
    mapping.has_file = *name == '/' && !starts_with(name, "/dev/zero");
    mapping.is_heap = starts_with(name, "[heap]");
    mapping.is_stack = starts_with(name, "[stack]");
    mapping.is_c_library = base && (starts_with(base, "/libc.so") || starts_with(base, "/libc-2") ||
                                    starts_with(base, "/libpthread"));
    mapping.is_tcmalloc = base && starts_with(base, "/libtcmalloc");
    mapping.may_hold_pointers = (mapping.writable || !mapping.has_file) && !is_special(name);
    return mapping;
}

/* A module's data may have been written and then protected. */
static void add_protected_data(mp_space_mapping *data, const mp_space_mapping *neighbour)
{
    data->may_hold_pointers |= data->has_file && !data->shared && !data->executable &&
                               data->readable && neighbour->has_file && neighbour->writable &&
                               data->end == neighbour->start;
}

int mp_space_list(mp_address_space *space, uint32_t proc_id)
{
    char path[MP_PROC_PATH_MAX], *line = NULL;
    FILE *maps = fopen(mp_proc_path(path, proc_id, "maps"), "re");
    if (!maps)
        return errno;
    int error = 0;
    space->mappings.count = 0;
    for (size_t room = 0; !error && getline(&line, &room, maps) > 0;)
        error = MP_PUSH(NULL, space->mappings, parse_mapping(line)) ? 0 : ENOMEM;
    if (!error && (!feof(maps) || !space->mappings.count))
        error = ESRCH;
    free(line);
    fclose(maps);
    for (size_t i = 1; i < space->mappings.count; i++)
        add_protected_data(&space->mappings.items[i - 1], &space->mappings.items[i]);
    return error;
}

static bool is_wanted(const mp_space_mapping *mapping, const mp_search_ranges *ignored)
{
    size_t index = mp_ranges_after(ignored, mapping->start);
    return mapping->may_hold_pointers &&
           (index == ignored->count || ignored->items[index].start > mapping->start ||
            ignored->items[index].end < mapping->end);
}

int mp_space_use_copy(mp_address_space *space, uint32_t copy, const mp_search_ranges *ignored)
{
    mp_address_space other;
    int error = mp_space_open(&other, copy);
    if (!error)
        error = mp_space_list(&other, copy);
    for (size_t i = 0; !error && i < space->mappings.count; i++) {
        const mp_space_mapping *mapping = &space->mappings.items[i];
        if (!mapping->shared && is_wanted(mapping, ignored) &&
            !mp_space_mapping_at(&other, mapping->start))
            error = ENOENT;
    }
    if (!error) {
        space->fd = other.fd;
        other.fd = other.original_fd = -1;
    }
    mp_space_close(&other);
    return error;
}

static bool walk_pages(mp_page_walk *walk, int fd, const mp_space_mapping *mapping)
{
    uint64_t buffer[MP_PAGE_WORDS];
    const mp_span region = {mapping->start, mapping->end,
                            .kind = mapping->has_file || mapping->shared ? MP_REGION_FILE
                                                                         : MP_REGION_ANONYMOUS};
    uint64_t at = region.start;
    while (at && at < region.end)
        at = mp_pages_step(walk, fd, &region, at, buffer);
    return at;
}

/* Adds the pages of the mappings that are read in the original, or of the others. */
static int add_pages(mp_address_space *space, uint32_t proc_id, bool in_original,
                     const mp_search_ranges *ignored)
{
    int fd = open_in_proc(proc_id, "pagemap"), error = fd < 0 ? EACCES : 0;
    mp_spans found = {0}, guards = {0};
    mp_page_walk walk = {
        .page_size = (uint64_t)getpagesize(), .forked = true, .found = &found, .guards = &guards};
    for (size_t i = 0; !error && i < space->mappings.count; i++) {
        const mp_space_mapping *mapping = &space->mappings.items[i];
        if (mapping->in_original == in_original && is_wanted(mapping, ignored) &&
            !walk_pages(&walk, fd, mapping))
            error = ESRCH;
        if (!mp_spans_finish(&found))
            error = ENOMEM;
    }
    for (mp_span_cursor at = mp_spans_first(&found); !error && at.span.start < MP_SPAN_LIMIT;
         mp_spans_next(&at))
        if (at.span.kind && !mp_ranges_add(&space->present, at.span.start, at.span.end))
            error = ENOMEM;
    mp_ranges_sort(&space->present);
    mp_spans_free(&found);
    mp_spans_free(&guards);
    mp_os_close(fd);
    return error;
}

/* A fork leaves some mappings without pages: shared ones, and those of MADV_WIPEONFORK. */
static void choose_originals(mp_address_space *space)
{
    for (size_t i = 0; i < space->mappings.count; i++) {
        mp_space_mapping *mapping = &space->mappings.items[i];
        size_t next = mp_ranges_after(&space->present, mapping->start);
        mapping->in_original = mapping->shared || next == space->present.count ||
                               space->present.items[next].start >= mapping->end;
    }
}

int mp_space_find_pages(mp_address_space *space, uint32_t proc_id, uint32_t copy,
                        const mp_search_ranges *ignored)
{
    int error = add_pages(space, copy, false, ignored);
    if (!error && copy != proc_id) {
        choose_originals(space);
        error = add_pages(space, proc_id, true, ignored);
    }
    space->cache = malloc((size_t)LINES * LINE);
    space->tags = calloc(LINES, sizeof *space->tags);
    space->run = malloc(RUN);
    return error ? error : space->cache && space->tags && space->run ? 0 : ENOMEM;
}

void mp_space_close(mp_address_space *space)
{
    if (space->original_fd != space->fd)
        mp_os_close(space->original_fd);
    mp_os_close(space->fd);
    MP_CLEAR(NULL, space->mappings);
    MP_CLEAR(NULL, space->present);
    free(space->cache);
    free(space->tags);
    free(space->run);
}

const mp_space_mapping *mp_space_mapping_at(const mp_address_space *space, uint64_t address)
{
    for (size_t low = 0, high = space->mappings.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const mp_space_mapping *mapping = &space->mappings.items[middle];
        if (address < mapping->start)
            high = middle;
        else if (address >= mapping->end)
            low = middle + 1;
        else
            return mapping;
    }
    return NULL;
}

bool mp_space_peek(const mp_address_space *space, uint64_t address, void *out, size_t size)
{
    return mp_os_read_at(space->fd, out, size, address) == size;
}

/* The descriptor stays with the memory that it was opened on, as a pid does not. */
bool mp_space_has_vanished(const mp_address_space *space)
{
    return space->has_failed || pread(space->fd, &(char){0}, 1, 0) == 0;
}

/* process_vm_readv is faster than the file, but it pins pages, and so makes the kernel copy each
 * one that a fork has left shared. Nor does it read protected pages. */
static ssize_t fetch(const mp_address_space *space, const mp_space_mapping *mapping, void *out,
                     size_t size, uint64_t address)
{
    const struct iovec here = {out, size}, there = {(void *)(uintptr_t)address, size};
    if (space->unshared && mapping->readable &&
        process_vm_readv(space->unshared, &here, 1, &there, 1, 0) == (ssize_t)size)
        return (ssize_t)size;
    return pread(mapping->in_original ? space->original_fd : space->fd, out, size, (off_t)address);
}

/* Memory that is read once would only push the rest out of this cache and the processor's. */
static bool start_run(mp_address_space *space, uint64_t start, uint64_t end)
{
    const mp_space_mapping *mapping = mp_space_mapping_at(space, start);
    if (MP_LOWER(end, mapping->end) - start < RUN)
        return false;
    const bool is_whole = fetch(space, mapping, space->run, RUN, start) == RUN;
    space->run_start = start;
    space->run_end = is_whole ? start + RUN : start;
    return is_whole;
}

static const uint64_t *read_in_run(const mp_address_space *space, uint64_t address, uint64_t *count)
{
    *count = MP_LOWER(*count, (space->run_end - address + WORD - 1) / WORD);
    return space->run + (address - space->run_start) / WORD;
}

/* Reads at least `wanted` lines if it can, and more while misses follow one another. */
static void fill(mp_address_space *space, uint64_t line, uint64_t wanted, uint64_t end)
{
    const mp_space_mapping *mapping = mp_space_mapping_at(space, line * LINE);
    size_t slot = (size_t)(line % LINES);
    char *data = (char *)space->cache + slot * LINE;
    space->lines_ahead = line == space->next_line ? 2 * space->lines_ahead : 1;
    space->lines_ahead = MP_LOWER(MP_HIGHER(space->lines_ahead, wanted), MOST_LINES_AHEAD);
    size_t lines = (size_t)MP_LOWER(MP_LOWER(space->lines_ahead, LINES - slot),
                                    MP_LOWER(end, mapping->end) / LINE - line);
    ssize_t size = fetch(space, mapping, data, lines * LINE, line * LINE);
    /* EIO is a page that the process could not read either, such as one past a file's end. */
    space->has_failed |= size == 0 || (size < 0 && errno != EIO);
    if (size < LINE)
        memset(data, 0, LINE);
    lines = size < LINE ? 1 : (size_t)size / LINE;
    for (size_t i = 0; i < lines; i++)
        space->tags[slot + i] = line + i + 1;
    space->next_line = line + lines;
}

const uint64_t *mp_space_read(void *context, uint64_t address, uint64_t *count)
{
    mp_address_space *space = context;
    uint64_t line = address / LINE;
    if (address - space->run_start < space->run_end - space->run_start)
        return read_in_run(space, address, count);
    if (space->tags[line % LINES] != line + 1) {
        size_t index = mp_ranges_after(&space->present, address);
        if (index == space->present.count)
            return NULL;
        const mp_search_range *run = &space->present.items[index];
        if (run->start > address) {
            *count = MP_LOWER(*count, (run->start - address + WORD - 1) / WORD);
            return NULL;
        }
        if (*count >= RUN / WORD && start_run(space, line * LINE, run->end))
            return read_in_run(space, address, count);
        fill(space, line, (address % LINE + *count * WORD + LINE - 1) / LINE, run->end);
    }
    *count = MP_LOWER(*count, (LINE - address % LINE + WORD - 1) / WORD);
    return space->cache + address % ((uint64_t)LINES * LINE) / WORD;
}

uint64_t mp_space_word(mp_address_space *space, uint64_t address)
{
    const uint64_t *word = mp_space_read(space, address, &(uint64_t){1});
    return word ? *word : 0;
}

/* Such a table is in a module, and its first function that is not null is code. */
bool mp_space_is_vtable(void *context, uint64_t word)
{
    mp_address_space *space = context;
    const mp_space_mapping *table = word % WORD ? NULL : mp_space_mapping_at(space, word);
    uint64_t functions[3];
    if (!table || !table->has_file || table->shared || !table->readable)
        return false;
    if (mp_ranges_hold(&space->present, word))
        for (size_t i = 0; i < 3; i++)
            functions[i] = mp_space_word(space, word + i * WORD);
    else if (!mp_space_peek(space, word, functions, sizeof functions))
        return false;
    uint64_t first = functions[0] ? functions[0] : functions[1] ? functions[1] : functions[2];
    const mp_space_mapping *code = mp_space_mapping_at(space, first);
    return code && code->executable;
}
