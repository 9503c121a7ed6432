#include "lib/symbols/moves.h"

#include "lib/base/map.h"
#include "lib/base/paths.h"
#include "lib/symbols/alignment.h"
#include "lib/symbols/packages.h"

#include <stdlib.h>

/* A frame that a run uses. Its members come to be as in the later run. */
typedef struct {
    mp_named_frame named;
    uint32_t id;
    mp_code_use use;
} used_frame;

typedef MP_VECTOR(used_frame) used_frames;

enum { BOTH_RUNS = 3 };

/* A file or a module that only one of the runs has. */
typedef struct {
    const char *path;
    unsigned runs;  /* a bit for each */
    size_t closest; /* the one of the other run that ends most like it; SIZE_MAX if not just one */
} lone_path;

typedef MP_VECTOR(lone_path) lone_paths;

bool mp_moves_note(mp_moves *moves, size_t run, uint32_t stack, double bytes, double blocks)
{
    if (!MP_EXTEND(moves->stacks[run], (size_t)stack + 1))
        return false;
    mp_code_use *use = &moves->stacks[run].items[stack];
    *use = (mp_code_use){use->bytes + bytes, use->blocks + blocks, true};
    return true;
}

void mp_moves_free(mp_moves *moves)
{
    free(moves->stacks[0].items);
    free(moves->stacks[1].items);
    free(moves->moved.items);
}

static void add_use(mp_code_use *sum, mp_code_use use)
{
    *sum = (mp_code_use){sum->bytes + use.bytes, sum->blocks + use.blocks,
                         sum->is_used || use.is_used};
}

/* Also adds each stack's use to its parent's. */
static bool list_frames(mp_moves *moves, const mp_names *names, size_t run, used_frames *frames)
{
    if (!MP_EXTEND(*frames, mp_names_frame_count(names)))
        return false;
    mp_code_use *stacks = moves->stacks[run].items;
    for (size_t id = moves->stacks[run].count; id-- > 1;) {
        const mp_named_stack *stack = mp_names_stack(names, (uint32_t)id);
        add_use(&stacks[stack->parent], stacks[id]);
        add_use(&frames->items[stack->frame].use, stacks[id]);
    }
    size_t kept = 0;
    for (uint32_t id = 0; id < frames->count; id++)
        if (frames->items[id].use.is_used)
            frames->items[kept++] =
                (used_frame){*mp_names_frame(names, id), id, frames->items[id].use};
    frames->count = kept;
    return true;
}

static int by_base_name(const void *left, const void *right)
{
    const lone_path *a = left, *b = right;
    int order = strcmp(mp_base_name(a->path), mp_base_name(b->path));
    return order ? order : strcmp(a->path, b->path);
}

static bool add_path(lone_paths *paths, mp_map *places, const char *path, size_t run)
{
    const mp_map_slot *known = mp_map_get(places, (uintptr_t)path);
    mp_map_slot slot = known ? *known : (mp_map_slot){(uintptr_t)path, 1, (uint32_t)paths->count};
    if (!known && !(MP_APPEND(*paths) && mp_map_put(places, slot)))
        return false;
    paths->items[slot.extra].path = path;
    paths->items[slot.extra].runs |= 1U << run;
    return true;
}

static bool list_lone_paths(const used_frames frames[2], lone_paths *paths)
{
    mp_map places = {0};
    bool ok = true;
    for (size_t run = 0; run < 2; run++)
        for (size_t i = 0; ok && i < frames[run].count; i++)
            ok = add_path(paths, &places, frames[run].items[i].named.file, run) &&
                 add_path(paths, &places, frames[run].items[i].named.module, run);
    mp_map_clear(NULL, &places);
    size_t kept = 0;
    for (size_t i = 0; ok && i < paths->count; i++)
        if (paths->items[i].runs != BOTH_RUNS && *paths->items[i].path)
            paths->items[kept++] = paths->items[i];
    paths->count = kept;
    MP_SORT(*paths, by_base_name);
    return ok;
}

/* A library's file is never taken for the user's, or for another package's. */
static size_t path_likeness(const char *a, const char *b)
{
    const char *inside_a = mp_library_path(a), *inside_b = mp_library_path(b);
    if (inside_a && inside_b && strcmp(inside_a, inside_b) != 0)
        return 0;
    size_t parts = mp_shared_path_end(a, b);
    return !inside_a != !inside_b && parts < 2 ? 0 : parts;
}

static void find_closest(lone_paths *paths)
{
    lone_path *all = paths->items;
    for (size_t i = 0, first = 0, end = 0; i < paths->count; i++) {
        first = i == end ? i : first;
        while (end < paths->count && mp_shared_path_end(all[first].path, all[end].path))
            end++;
        all[i].closest = SIZE_MAX;
        for (size_t j = first, most = 0; j < end; j++) {
            size_t parts = all[j].runs == all[i].runs ? 0 : path_likeness(all[i].path, all[j].path);
            if (parts >= most && parts)
                all[i].closest = parts > most ? j : SIZE_MAX;
            most = MP_HIGHER(most, parts);
        }
    }
}

static void move_path(const lone_paths *paths, const char **path)
{
    const lone_path *its = paths->count ? bsearch(&(lone_path){.path = *path}, paths->items,
                                                  paths->count, sizeof *its, by_base_name)
                                        : NULL;
    const lone_path *other = its && its->closest != SIZE_MAX ? &paths->items[its->closest] : NULL;
    if (other && other->closest == (size_t)(its - paths->items))
        *path = other->path;
}

static bool move_paths(used_frames frames[2], mp_names *names)
{
    lone_paths paths = {0};
    bool ok = list_lone_paths(frames, &paths);
    find_closest(&paths);
    for (size_t i = 0; ok && i < frames[0].count; i++) {
        mp_named_frame *frame = &frames[0].items[i].named;
        const char *file = frame->file;
        move_path(&paths, &frame->file);
        move_path(&paths, &frame->module);
        if (frame->file != file)
            mp_names_retire_file(names, file);
    }
    free(paths.items);
    return ok;
}

static int by_place(const void *left, const void *right)
{
    const mp_named_frame *a = &((const used_frame *)left)->named;
    const mp_named_frame *b = &((const used_frame *)right)->named;
    if (a->file != b->file)
        return strcmp(a->file, b->file);
    return a->line != b->line ? MP_ORDER(a->line, b->line) : strcmp(a->label, b->label);
}

/* Takes the frames from *at on that are in `file`, and puts their distinct lines in `room`. */
static mp_code_lines take_lines(const used_frames *frames, size_t *at, const char *file,
                                mp_code_line *room)
{
    mp_code_lines lines = {room, 0};
    for (; *at < frames->count && frames->items[*at].named.file == file; ++*at) {
        const used_frame *frame = &frames->items[*at];
        if (!frame->named.line)
            continue;
        if (!lines.count || by_place(frame - 1, frame))
            room[lines.count++] =
                (mp_code_line){.function = frame->named.label, .number = frame->named.line};
        room[lines.count - 1].bytes += frame->use.bytes;
        room[lines.count - 1].blocks += frame->use.blocks;
    }
    return lines;
}

static bool are_same_lines(mp_code_lines a, mp_code_lines b)
{
    for (size_t i = 0; a.count == b.count && i < a.count; i++)
        if (a.items[i].number != b.items[i].number || a.items[i].function != b.items[i].function)
            return false;
    return a.count == b.count;
}

static uint32_t later_number(const mp_code_line *line, mp_code_lines after)
{
    if (line->partner)
        return line->partner->number;
    for (const mp_code_line *at = after.items; at < after.items + after.count; at++)
        if (at->number == line->number && at->function == line->function && at->partner)
            return 0;
    return line->number;
}

static void renumber(used_frame *frame, const used_frame *end, mp_code_lines before,
                     mp_code_lines after)
{
    for (const mp_code_line *line = before.items; frame < end; frame++) {
        if (!frame->named.line)
            continue;
        line += line->number != frame->named.line || line->function != frame->named.label;
        frame->named.line = later_number(line, after);
    }
}

static bool move_lines(used_frames frames[2])
{
    mp_code_line *room = calloc(frames[0].count + frames[1].count + 1, sizeof *room);
    bool ok = room != NULL;
    MP_SORT(frames[0], by_place);
    MP_SORT(frames[1], by_place);
    for (size_t i = 0, j = 0; ok && i < frames[0].count;) {
        used_frame *first = &frames[0].items[i];
        const char *file = first->named.file;
        while (j < frames[1].count && strcmp(frames[1].items[j].named.file, file) < 0)
            j++;
        mp_code_lines before = take_lines(&frames[0], &i, file, room);
        mp_code_lines after = take_lines(&frames[1], &j, file, room + before.count);
        if (are_same_lines(before, after))
            continue;
        ok = mp_align_lines(before, after);
        renumber(first, &frames[0].items[i], before, after);
    }
    free(room);
    return ok;
}

static bool move_stacks(mp_moves *moves, mp_names *names, const used_frames *frames)
{
    uint32_t *ids = calloc(mp_names_frame_count(names), sizeof *ids);
    bool ok = ids && MP_EXTEND(moves->moved, moves->stacks[0].count);
    for (size_t i = 0; ok && i < frames->count; i++) {
        const used_frame *frame = &frames->items[i];
        ok = mp_names_add_frame(names, frame->named, &ids[frame->id]);
        mp_excuse excuse = mp_names_facts(names, frame->id)->excuse;
        if (ok && excuse)
            mp_names_excuse(names, ids[frame->id], excuse);
    }
    uint32_t *moved = moves->moved.items;
    for (uint32_t id = 1; ok && id < moves->moved.count; id++) {
        mp_named_stack stack = *mp_names_stack(names, id);
        moved[id] = id;
        if (moves->stacks[0].items[id].is_used &&
            (moved[stack.parent] != stack.parent || ids[stack.frame] != stack.frame))
            ok = mp_names_add_call(names, moved[stack.parent], ids[stack.frame], &moved[id]);
    }
    mp_names_update_headlines(names);
    free(ids);
    return ok;
}

bool mp_moves_find(mp_moves *moves, mp_names *names)
{
    used_frames frames[2] = {0};
    bool ok = list_frames(moves, names, 0, &frames[0]) &&
              list_frames(moves, names, 1, &frames[1]) && move_paths(frames, names) &&
              move_lines(frames) && move_stacks(moves, names, &frames[0]);
    free(frames[0].items);
    free(frames[1].items);
    return ok;
}
