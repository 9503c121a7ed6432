/* Valgrind's massif.out: a snapshot for each point of the series, one with a tree of callers. */
#include "lib/base/text.h"
#include "lib/report/calls.h"
#include "lib/report/formats/heading.h"

#include <inttypes.h>
#include <string.h>

#define LEAST_SHARE 0.001

typedef struct {
    FILE *out;
    const mp_report *report;
    mp_call_tree tree;
    size_t snapshots;
    bool failed;
} massif;

/* A # would start a comment. */
static void write_text(massif *file, const char *text)
{
    char *escaped = mp_text_escaped(MP_TEXT_TERMINAL, text);
    file->failed |= !escaped;
    for (const char *at = escaped; at && *at; at++)
        if (*at == '#')
            fputs("\\x23", file->out);
        else
            putc(*at, file->out);
    free(escaped);
}

static void write_line(massif *file, const char *key, const char *text)
{
    fprintf(file->out, "%s: ", key);
    write_text(file, text);
    putc('\n', file->out);
}

static void write_place(massif *file, const mp_call_node *node)
{
    const mp_named_frame *frame = mp_names_frame(file->report->names, node->frame);
    fprintf(file->out, "0x%" PRIX64 ": ", frame->offset);
    write_text(file, node->root ? node->root : frame->label);
    if (*frame->file) {
        fputs(" (", file->out);
        write_text(file, frame->file);
        fprintf(file->out, ":%" PRIu32 ")", frame->line);
    } else if (*frame->module) {
        fputs(" (in ", file->out);
        write_text(file, frame->module);
        putc(')', file->out);
    }
}

static void begin_node(const massif *file, uint32_t depth, uint32_t children, uint64_t bytes)
{
    fprintf(file->out, "%*sn%" PRIu32 ": %" PRIu64 " ", (int)depth, "", children, bytes);
}

static bool is_light(const massif *file, uint32_t id)
{
    return (double)file->tree.items[id].after < (double)file->tree.items[0].after * LEAST_SHARE;
}

/* Light siblings come last, and share one line. Gives the last of them. */
static uint32_t write_light_siblings(const massif *file, uint32_t id)
{
    const mp_call_node *nodes = file->tree.items;
    uint64_t bytes = nodes[id].after;
    uint32_t count = 1;
    for (; nodes[id].next_sibling; count++) {
        id = nodes[id].next_sibling;
        bytes += nodes[id].after;
    }
    begin_node(file, nodes[id].depth, 0, bytes);
    fprintf(file->out, "in %" PRIu32 " %s below massif's threshold (0.10%%)\n", count,
            count == 1 ? "place," : "places, all");
    return id;
}

static void write_node(massif *file, uint32_t id)
{
    const mp_call_node *node = &file->tree.items[id];
    bool deepest = node->depth == MP_MASSIF_DEPTH && node->unfollowed;
    uint32_t children = deepest;
    for (uint32_t child = node->first_child; child; children++)
        child = is_light(file, child) ? 0 : file->tree.items[child].next_sibling;
    begin_node(file, node->depth, children, node->after);
    if (id)
        write_place(file, node);
    else
        fputs("(heap allocation functions) malloc/new/new[], --alloc-fns, etc.", file->out);
    putc('\n', file->out);
    if (deepest) {
        begin_node(file, MP_MASSIF_DEPTH + 1, 0, node->unfollowed);
        fputs("0x0: [further callers are left out]\n", file->out);
    }
}

static void write_snapshot(massif *file, uint64_t time, uint64_t bytes, const char *tree)
{
    uint64_t origin = file->report->origin;
    fprintf(file->out,
            "#-----------\nsnapshot=%zu\n#-----------\ntime=%" PRIu64 "\nmem_heap_B=%" PRIu64
            "\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=%s\n",
            file->snapshots++, time > origin ? (time - origin) / 1000000 : 0, bytes, tree);
}

static void write_snapshots(massif *file)
{
    const mp_report *report = file->report;
    const mp_point *points = report->series.items;
    bool peak = strcmp(report->measure, "peak") == 0;
    uint64_t time = mp_fact_named(report, peak ? "peak_time" : "live_time").number;
    size_t next = 0;
    /* A point is its interval's highest, so the one that holds the peak would show it too early. */
    for (; next < report->series.count && points[next].time <= time; next++)
        if (next + 1 < report->series.count && points[next + 1].time <= time)
            write_snapshot(file, points[next].time, points[next].bytes, "empty");
    write_snapshot(file, time, file->tree.items[0].after, peak ? "peak" : "detailed");
    uint32_t id = 0;
    do {
        bool light = id && is_light(file, id);
        if (light)
            id = write_light_siblings(file, id);
        else
            write_node(file, id);
        id = mp_call_tree_next(&file->tree, id, !light);
    } while (id);
    for (; next < report->series.count; next++)
        write_snapshot(file, points[next].time, points[next].bytes, "empty");
}

bool mp_write_massif(FILE *out, const mp_report *report, const mp_style *style)
{
    (void)style;
    static const mp_call_tree_options callers = {.likeness = MP_ALIKE_LINE,
                                                 .inverted = true,
                                                 .least_share = LEAST_SHARE,
                                                 .most_depth = MP_MASSIF_DEPTH};
    massif file = {.out = out, .report = report};
    char heading[MP_HEADING_SIZE];
    mp_heading(heading, report);
    write_line(&file, "desc", heading);
    mp_value command = mp_fact_named(report, "command");
    write_line(&file, "cmd", command.type == MP_VALUE_TEXT ? command.text : "(not stated)");
    fputs("time_unit: ms\n", out);
    bool ok = mp_call_tree_grow(&file.tree, report, &callers);
    if (ok)
        write_snapshots(&file);
    free(file.tree.items);
    return ok && !file.failed;
}
