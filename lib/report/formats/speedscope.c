/* speedscope's own JSON: one sampled profile, or two in a comparison. */
#include "lib/base/text.h"
#include "lib/report/calls.h"
#include "lib/report/formats/heading.h"

#include <inttypes.h>

typedef struct {
    FILE *out;
    const mp_report *report;
    mp_call_tree tree;
    MP_VECTOR(uint32_t) node_numbers, frame_numbers; /* places in the list of frames, plus 1 */
    MP_VECTOR(uint32_t) path;
} speedscope;

/* speedscope shows a name and little else, so a Python line has to be part of it. */
static bool write_frame(const speedscope *scope, const mp_call_node *node)
{
    const mp_named_frame *frame = mp_names_frame(scope->report->names, node->frame);
    const char *file = *frame->file ? frame->file : frame->module;
    char *shown = node->root ? mp_text_escaped(MP_TEXT_TERMINAL, node->root)
                             : mp_frame_graph_label(frame, file);
    if (!shown)
        return false;
    fputs("{\"name\": ", scope->out);
    mp_text_write(scope->out, MP_TEXT_JSON, shown);
    free(shown);
    if (*file) {
        fputs(", \"file\": ", scope->out);
        mp_text_write(scope->out, MP_TEXT_JSON, file);
    }
    if (frame->kind == MP_FRAME_PYTHON)
        fprintf(scope->out, ", \"line\": %" PRIu32, frame->line);
    putc('}', scope->out);
    return true;
}

static bool write_frames(speedscope *scope)
{
    uint32_t count = 0;
    for (size_t id = 1; id < scope->tree.count; id++) {
        const mp_call_node *node = &scope->tree.items[id];
        uint32_t *number =
            node->root ? &scope->node_numbers.items[id] : &scope->frame_numbers.items[node->frame];
        if (!*number) {
            fputs(count ? ",\n" : "\n", scope->out);
            *number = ++count;
            if (!write_frame(scope, node))
                return false;
        }
        scope->node_numbers.items[id] = *number;
    }
    return true;
}

static void write_samples(speedscope *scope, bool before, bool weights)
{
    const char *separator = "\n";
    uint32_t *path = scope->path.items;
    for (uint32_t id = 0; (id = mp_call_tree_next(&scope->tree, id, true));) {
        const mp_call_node *node = &scope->tree.items[id];
        uint64_t value = before ? node->own_before : node->own_after;
        path[node->depth - 1] = scope->node_numbers.items[id] - 1;
        if (!value || ferror(scope->out))
            continue;
        fputs(separator, scope->out);
        separator = ",\n";
        if (weights) {
            fprintf(scope->out, "%" PRIu64, value);
            continue;
        }
        for (uint32_t i = 0; i < node->depth; i++)
            fprintf(scope->out, "%c%" PRIu32, i ? ',' : '[', path[i]);
        putc(']', scope->out);
    }
}

static void write_profile(speedscope *scope, const char *heading, bool before)
{
    const mp_report *report = scope->report;
    const char *side = before ? "Before: " : "After: ";
    fprintf(scope->out,
            "{\"type\": \"sampled\", \"name\": \"%s%s\", \"unit\": \"%s\", \"startValue\": 0, "
            "\"endValue\": %" PRIu64 ",\n\"samples\": [",
            report->comparison ? side : "", heading, report->by_count ? "none" : "bytes",
            before ? scope->tree.items[0].before : scope->tree.items[0].after);
    write_samples(scope, before, false);
    fputs("],\n\"weights\": [", scope->out);
    write_samples(scope, before, true);
    fputs(before ? "]},\n" : "]}", scope->out);
}

bool mp_write_speedscope(FILE *out, const mp_report *report, const mp_style *style)
{
    (void)style;
    speedscope scope = {.out = out, .report = report};
    char heading[MP_HEADING_SIZE];
    mp_heading(heading, report);
    fprintf(out,
            "{\"$schema\": \"https://www.speedscope.app/file-format-schema.json\",\n"
            "\"exporter\": \"mpreport " MP_VERSION "\", \"name\": \"%s\",\n"
            "\"activeProfileIndex\": %d,\n\"shared\": {\"frames\": [",
            heading, report->comparison);
    bool ok = mp_call_tree_grow(&scope.tree, report, &(mp_call_tree_options){0}) &&
              MP_EXTEND(scope.node_numbers, scope.tree.count) &&
              MP_EXTEND(scope.path, scope.tree.count) &&
              MP_EXTEND(scope.frame_numbers, mp_names_frame_count(report->names)) &&
              write_frames(&scope);
    if (ok) {
        fputs("]},\n\"profiles\": [", out);
        if (report->comparison)
            write_profile(&scope, heading, true);
        write_profile(&scope, heading, false);
        fputs("]}\n", out);
    }
    free(scope.tree.items);
    free(scope.node_numbers.items);
    free(scope.frame_numbers.items);
    free(scope.path.items);
    return ok;
}
