/* `root;...;leaf BYTES`, as flame graph tools read it. A comparison has two numbers, before and
 * after. Stacks that differ only in native lines print alike, so they are added up first. */
#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/report/formats/writers.h"
#include "lib/symbols/frames.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    const mp_report *report;
    MP_VECTOR(uint32_t) alike; /* for each named stack, the first that prints the same */
    MP_VECTOR(char *) labels;  /* for each frame, once it has been printed */
    MP_VECTOR(mp_sample) lines;
    mp_frame_list frames;
} folder;

/* A native frame is printed with no file, so its namesakes print the same. 0 means no memory. */
static uint32_t frame_key(const mp_names *names, mp_map *namesakes, uint32_t id)
{
    const mp_named_frame *frame = mp_names_frame(names, id);
    if (frame->kind == MP_FRAME_PYTHON)
        return frame->same_line + 1;
    mp_map_slot slot = {(uintptr_t)frame->label, id + 1, 0};
    const mp_map_slot *first = mp_map_get(namesakes, slot.key);
    return first ? first->value : mp_map_put(namesakes, slot) ? slot.value : 0;
}

static bool find_alike(folder *fold)
{
    const mp_names *names = fold->report->names;
    mp_map firsts = {0}, namesakes = {0};
    bool ok = MP_EXTEND(fold->alike, mp_names_stack_count(names));
    for (uint32_t id = 1; ok && id < fold->alike.count; id++) {
        const mp_named_stack *stack = mp_names_stack(names, id);
        uint32_t frame = frame_key(names, &namesakes, stack->frame);
        uint64_t key = mp_map_key(fold->alike.items[stack->parent], frame);
        const mp_map_slot *first = mp_map_get(&firsts, key);
        fold->alike.items[id] = first ? first->value : id;
        ok = frame && (first || mp_map_put(&firsts, (mp_map_slot){key, id, 0}));
    }
    mp_map_clear(NULL, &firsts);
    mp_map_clear(NULL, &namesakes);
    return ok;
}

static int compare_lines(const void *left, const void *right)
{
    const mp_sample *a = left, *b = right;
    int order = a->root == b->root ? 0 : strcmp(a->root, b->root);
    return order ? order : MP_ORDER(a->stack, b->stack);
}

/* A semicolon would split the frame in two. */
static char *without_semicolons(char *text)
{
    for (char *at = text; at && (at = strchr(at, ';'));)
        *at = ',';
    return text;
}

static const char *label_of(folder *fold, uint32_t id)
{
    const mp_named_frame *frame = mp_names_frame(fold->report->names, id);
    char **label = &fold->labels.items[id];
    if (!*label)
        *label = without_semicolons(mp_frame_graph_label(frame, frame->file));
    return *label;
}

static bool write_line(FILE *out, folder *fold, const mp_sample *line)
{
    const mp_report *report = fold->report;
    uint64_t before = report->by_count ? line->blocks_before : line->bytes_before;
    uint64_t value = report->by_count ? line->blocks : line->bytes;
    if (!before && !value)
        return true;
    char *root =
        line->root ? without_semicolons(mp_text_escaped(MP_TEXT_TERMINAL, line->root)) : NULL;
    if (root)
        fprintf(out, "%s;", root);
    bool ok = (root || !line->root) && mp_stack_frames(report->names, line->stack, &fold->frames);
    free(root);
    for (size_t i = 0; ok && i < fold->frames.count; i++) {
        const char *label = label_of(fold, fold->frames.items[i]);
        ok = label != NULL;
        fputs(i ? ";" : "", out);
        fputs(ok ? label : "", out);
    }
    if (report->comparison)
        fprintf(out, " %" PRIu64, before);
    fprintf(out, " %" PRIu64 "\n", value);
    return ok;
}

bool mp_write_folded(FILE *out, const mp_report *report, const mp_style *style)
{
    (void)style;
    folder fold = {.report = report};
    size_t count = report->profile.count;
    bool ok = find_alike(&fold) && MP_EXTEND(fold.lines, count) &&
              MP_EXTEND(fold.labels, mp_names_frame_count(report->names));
    for (size_t i = 0; ok && i < count; i++) {
        fold.lines.items[i] = report->profile.items[i];
        fold.lines.items[i].stack = fold.alike.items[report->profile.items[i].stack];
    }
    if (ok)
        MP_SORT(fold.lines, compare_lines);
    for (size_t i = 0; ok && i < count && !ferror(out);) {
        mp_sample line = fold.lines.items[i++];
        for (; i < count && !compare_lines(&line, &fold.lines.items[i]); i++) {
            line.bytes += fold.lines.items[i].bytes;
            line.blocks += fold.lines.items[i].blocks;
            line.bytes_before += fold.lines.items[i].bytes_before;
            line.blocks_before += fold.lines.items[i].blocks_before;
        }
        ok = write_line(out, &fold, &line);
    }
    for (size_t i = 0; i < fold.labels.count; i++)
        free(fold.labels.items[i]);
    free(fold.labels.items);
    free(fold.alike.items);
    free(fold.lines.items);
    free(fold.frames.items);
    return ok;
}
