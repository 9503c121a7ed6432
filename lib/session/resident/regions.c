#include "lib/session/resident/regions.h"

#include "lib/base/memory.h"

enum { LARGEST_GUARD = 64 << 10, ARENA_SIZE = 64 << 20, FIELDS_AFTER_OFFSET = 2 };

/* Shell's sort, since qsort may allocate. */
static void sort(uint64_t *items, size_t count)
{
    for (size_t gap = count; gap > 1;) {
        gap = gap / 3 + 1;
        for (size_t i = gap; i < count; i++) {
            uint64_t item = items[i];
            size_t at = i;
            for (; at >= gap && items[at - gap] > item; at -= gap)
                items[at] = items[at - gap];
            items[at] = item;
        }
    }
}

void mp_regions_begin(mp_region_parser *parser, const mp_tail *tail)
{
    uint32_t used = atomic_load(&tail->own_count);
    parser->saw_tail = false;
    parser->tail_start = atomic_load(&tail->address);
    parser->guard_end = parser->anonymous_start = parser->anonymous_end = 0;
    parser->own_count = parser->next_own = 0;
    for (uint32_t i = 0; i < used && i < MP_OWN_RANGES; i++) {
        uint64_t range = atomic_load_explicit(&tail->own[i], memory_order_relaxed);
        if (range)
            parser->own[parser->own_count++] = range;
    }
    sort(parser->own, parser->own_count);
}

static uint64_t take_hex(const char **text)
{
    uint64_t value = 0;
    for (char c; ((c = **text) >= '0' && c <= '9') || (c >= 'a' && c <= 'f'); ++*text)
        value = value << 4 | (uint64_t)(c <= '9' ? c - '0' : c - 'a' + 10);
    *text += **text != 0;
    return value;
}

static const char *next_field(const char *text)
{
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* The path has a prefix if the process is in a chroot. */
static bool is_zero_device(const char *path)
{
    const char *name = strstr(path, "/dev/zero");
    return name && (strcmp(name, "/dev/zero") == 0 || strcmp(name, "/dev/zero (deleted)") == 0);
}

/* Memory without a file of its own gets no name, since the kernel's would fit many objects. */
static uint8_t classify(const char **name, bool shared, bool guarded)
{
    const char *text = *name;
    if (*text && !starts_with(text, "[anon") && !starts_with(text, "/anon_hugepage") &&
        !is_zero_device(text) && strcmp(text, "[heap]") != 0 && !starts_with(text, "[stack")) {
        bool in_memory = starts_with(text, "/dev/shm/") || starts_with(text, "/memfd:") ||
                         starts_with(text, "/SYSV");
        return in_memory ? MP_REGION_SHARED : MP_REGION_FILE;
    }
    *name = "";
    if (shared)
        return MP_REGION_SHARED;
    if (strcmp(text, "[heap]") == 0)
        return MP_REGION_HEAP;
    return guarded || starts_with(text, "[stack") ? MP_REGION_STACK : MP_REGION_ANONYMOUS;
}

/* The kernel joins neighbouring mappings, so the profiler's may be any parts of one. */
static void add(mp_region_parser *parser, mp_span region, const char *name)
{
    for (uint64_t at = region.start; at < region.end;) {
        while (parser->next_own < parser->own_count &&
               mp_own_end(parser->own[parser->next_own]) <= at)
            parser->next_own++;
        uint64_t own = parser->next_own < parser->own_count ? parser->own[parser->next_own] : 0;
        mp_span part = region;
        if (own && mp_own_start(own) <= at) {
            part = (mp_span){at, MP_LOWER(region.end, mp_own_end(own)), .kind = MP_REGION_PROFILER};
        } else {
            part.start = at;
            part.end = own ? MP_LOWER(region.end, mp_own_start(own)) : region.end;
            part.name = *name ? parser->name(parser->context, name) : 0;
            part.offset = part.name ? region.offset + (at - region.start) : 0;
        }
        mp_spans_add(parser->found, part);
        mp_spans_finish(parser->found);
        at = part.end;
    }
}

/* The unused end of a nearly full arena of glibc's looks like a guard. But an arena is aligned to
 * its size, and all the rest of it lies right below. */
static bool ends_arena(const mp_region_parser *parser, mp_span closed)
{
    return closed.end % ARENA_SIZE == 0 && parser->anonymous_end == closed.start &&
           closed.end - parser->anonymous_start >= ARENA_SIZE;
}

static void parse_line(mp_region_parser *parser, const char *line)
{
    mp_span region = {.start = take_hex(&line)};
    region.end = take_hex(&line);
    bool closed = starts_with(line, "---p"), shared = strcspn(line, "s") == 3;
    line = next_field(line);
    region.offset = take_hex(&line);
    for (int field = 0; field < FIELDS_AFTER_OFFSET; field++)
        line = next_field(line);
    bool guarded = !closed && region.start == parser->guard_end;
    bool is_guard = closed && !*line && region.end - region.start <= LARGEST_GUARD &&
                    !ends_arena(parser, region);
    parser->guard_end = is_guard ? region.end : 0;
    parser->saw_tail |= region.start <= parser->tail_start && parser->tail_start < region.end;
    region.kind = classify(&line, shared, guarded);
    if (region.kind == MP_REGION_ANONYMOUS && !closed) {
        if (parser->anonymous_end != region.start)
            parser->anonymous_start = region.start;
        parser->anonymous_end = region.end;
    }
    add(parser, region, line);
}

char *mp_regions_parse(mp_region_parser *parser, char *text)
{
    for (char *end; (end = strchr(text, '\n')); text = end + 1) {
        *end = 0;
        parse_line(parser, text);
    }
    return text;
}

/* Stacks side by side are one mapping, so all that lies above its lowest guard is stack. */
void mp_regions_add_guarded(mp_spans *regions, mp_span mapping, mp_span_cursor *guards)
{
    const mp_span *guard = &guards->span;
    while (guard->end < mapping.start ||
           (guard->end < mapping.end && guard->end - guard->start > LARGEST_GUARD))
        mp_spans_next(guards);
    if (mapping.kind == MP_REGION_ANONYMOUS && guard->end < mapping.end) {
        mp_spans_add(regions, (mp_span){mapping.start, guard->end, .kind = mapping.kind});
        mapping = (mp_span){guard->end, mapping.end, .kind = MP_REGION_STACK};
    }
    mp_spans_add(regions, mapping);
}
