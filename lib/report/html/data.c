#include "lib/report/html/data.h"

#include "lib/base/text.h"
#include "libfmt/times.h"

#include <inttypes.h>
#include <string.h>

enum { NANOSECOND_DECIMALS = 9 };

typedef struct {
    FILE *out;
    const mp_report *report;
    const mp_history *history;
    const mp_digest *digest;
    bool failed;
} writer;

static const char *comma(size_t index)
{
    return index ? "," : "";
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

/* Control codes and bytes that are not UTF-8 are spelled out, as on a terminal. */
static void write_text(writer *json, const char *before, const char *text)
{
    char *shown = mp_text_escaped(MP_TEXT_TERMINAL, text ? text : "");
    json->failed |= !shown;
    fprintf(json->out, "%s\"", before);
    for (const char *at = shown; at && *at; at++) {
        if (*at == '"' || *at == '\\')
            putc('\\', json->out);
        if (*at == '<')
            fputs("\\u003c", json->out);
        else
            putc(*at, json->out);
    }
    putc('"', json->out);
    free(shown);
}

static void write_texts(writer *json, const char *key, const char *const *texts, size_t count)
{
    fprintf(json->out, ",\n\"%s\":[", key);
    for (size_t i = 0; i < count; i++)
        write_text(json, comma(i), texts[i]);
    putc(']', json->out);
}

static void write_seconds(writer *json, const char *before, uint64_t time, uint64_t origin)
{
    char seconds[MP_TIME_TEXT_SIZE];
    mp_time_seconds(seconds, time, origin, NANOSECOND_DECIMALS);
    fprintf(json->out, "%s%s", before, seconds);
}

static void write_flag(writer *json, const char *key, bool value)
{
    fprintf(json->out, ",\"%s\":%s", key, truth(value));
}

static void write_heading(writer *json)
{
    const mp_report *report = json->report;
    const mp_history *history = json->history;
    write_text(json, "{\"view\":", report->view);
    write_text(json, ",\"memory\":", report->has_unseen ? report->memory : mp_memory_word(report));
    write_text(json, ",\"measure\":", report->leads_with_resident ? "resident" : report->measure);
    write_text(json, ",\"by\":", history->by);
    write_flag(json, "hasUnseen", report->has_unseen);
    write_flag(json, "byCount", report->by_count);
    write_flag(json, "inverted", history->inverted);
    write_flag(json, "filtered", history->filtered);
    write_flag(json, "pruned", json->digest->pruned);
    write_flag(json, "knowsProcesses", history->knows_processes);
    write_flag(json, "knowsThreads", history->knows_threads);
    fprintf(json->out, ",\"decimals\":%u", report->decimals);
    const char *qualities[MP_QUALITY_KINDS];
    size_t count = mp_report_qualities(report, qualities);
    write_texts(json, "capture", qualities, count);
    write_texts(json, "notices", report->notices.items, report->notices.count);
    write_flag(json, "residentIsEstimate", history->resident_is_estimate);
    write_text(json, ",\"residentNotices\":", history->resident_notices);
    write_texts(json, "scanNotices", history->scan_notices, history->slices);
    write_texts(json, "overruns", report->overruns.items, report->overruns.count);
    fputs(",\n\"lines\":[", json->out);
    for (size_t i = 0; i < report->lines.count; i++) {
        write_text(json, i ? ",{\"label\":" : "{\"label\":", report->lines.items[i].label);
        write_text(json, ",\"text\":", report->lines.items[i].text);
        fprintf(json->out, ",\"alarming\":%s}", truth(report->lines.items[i].alarming));
    }
    putc(']', json->out);
}

static void write_moments(writer *json, const char *key, const mp_moments *moments)
{
    fprintf(json->out, ",\n\"%s\":[", key);
    for (size_t i = 0; i < moments->count; i++) {
        const mp_moment *moment = &moments->items[i];
        write_seconds(json, i ? ",{\"time\":" : "{\"time\":", moment->time, json->report->origin);
        write_seconds(json, ",\"span\":", moment->span, 0);
        write_text(json, ",\"text\":", moment->text);
        fprintf(json->out, ",\"pid\":%" PRIu32 "}", moment->pid);
    }
    putc(']', json->out);
}

static void write_grid(writer *json, const mp_grid *grid)
{
    write_text(json, "{\"title\":", grid->title);
    write_text(json, ",\"footer\":", grid->footer);
    fputs(",\"columns\":[", json->out);
    for (size_t i = 0; i < grid->column_count; i++)
        if (grid->columns[i].title)
            fprintf(json->out, "\"%s\",", grid->columns[i].title);
    write_text(json, "", grid->label_title);
    fputs("],\"rows\":[", json->out);
    for (size_t row = 0; row < grid->rows.count; row++) {
        fputs(row ? ",{\"cells\":[" : "{\"cells\":[", json->out);
        for (size_t i = 0, shown = 0; i < grid->column_count; i++) {
            mp_value value = grid->cells.items[row * grid->column_count + i];
            if (!grid->columns[i].title)
                continue;
            if (value.type == MP_VALUE_TEXT || value.type == MP_VALUE_NONE)
                write_text(json, comma(shown++), value.text);
            else
                fprintf(json->out, "%s{\"%s\":%" PRIu64 "}", comma(shown++),
                        value.type == MP_VALUE_BYTES ? "bytes"
                        : value.type == MP_VALUE_ID  ? "id"
                                                     : "count",
                        value.number);
        }
        write_text(json, "],\"label\":", grid->rows.items[row].label);
        write_text(json, ",\"place\":", grid->rows.items[row].place);
        putc('}', json->out);
    }
    fputs("]}", json->out);
}

/* The page ranks sites itself, so it takes only the report's other tables. */
static void write_grids(writer *json)
{
    fputs(",\n\"tables\":[", json->out);
    for (size_t i = 0, shown = 0; i < json->report->grid_count; i++) {
        const mp_grid *grid = &json->report->grids[i];
        bool of_sites =
            grid == json->report->main_grid || (grid->rows.count && grid->rows.items[0].stacks);
        if ((of_sites && !grid->beside_profile) || !grid->title || !grid->rows.count ||
            grid->only_for_programs)
            continue;
        fputs(comma(shown++), json->out);
        write_grid(json, grid);
    }
    putc(']', json->out);
}

static void write_timeline(writer *json)
{
    const mp_history *history = json->history;
    if (!history->slice_length) {
        fputs(",\n\"timeline\":null", json->out);
        return;
    }
    write_seconds(json, ",\n\"timeline\":{\"start\":", history->start, json->report->origin);
    write_seconds(json, ",\"end\":", json->report->end, json->report->origin);
    write_seconds(json, ",\"sliceLength\":", history->slice_length, 0);
    write_flag(json, "boundedStart", history->bounded_start);
    write_flag(json, "boundedEnd", history->bounded_end);
    uint64_t rss = 0;
    for (size_t i = 0; i < history->points.count; i++)
        rss = MP_HIGHER(rss, history->points.items[i].rss);
    fprintf(json->out, ",\"limit\":%" PRIu64, mp_report_drawn_limit(json->report, rss));
    fprintf(json->out, ",\"slices\":%u,\"pointsInSlice\":%u,\"points\":[", history->slices,
            history->points_in_slice);
    for (size_t i = 0; i < history->points.count; i++)
        fprintf(json->out, "%s[%" PRIu64 ",%" PRIu64 "]", comma(i), history->points.items[i].bytes,
                history->points.items[i].rss);
    fputs("]}", json->out);
}

static void write_frames(writer *json)
{
    static const mp_named_frame pooled = {.label = "[smaller stacks]"};
    const mp_pair_set *frames = &json->digest->frames;
    fputs(",\n\"frames\":[", json->out);
    for (size_t i = 0; i < frames->pairs.count; i++) {
        uint32_t id = frames->pairs.items[i].first;
        const mp_named_frame *frame =
            id == MP_POOLED ? &pooled : mp_names_frame(json->report->names, id);
        write_text(json, i ? ",[" : "[", frame->label);
        write_text(json, ",", frame->file);
        fprintf(json->out, ",%" PRIu32, frame->line);
        write_text(json, ",", frame->module);
        fprintf(json->out, ",%s]", truth(frame->kind == MP_FRAME_PYTHON));
    }
    putc(']', json->out);
}

static void write_owners(writer *json)
{
    const mp_pair_set *processes = &json->digest->processes, *threads = &json->digest->threads;
    fputs(",\n\"processes\":[", json->out);
    for (size_t i = 0; i < processes->pairs.count; i++) {
        uint32_t id = processes->pairs.items[i].first;
        write_text(json, comma(i),
                   id == MP_POOLED ? "[smaller processes]" : json->history->processes.items[id]);
    }
    fputs("],\n\"threads\":[", json->out);
    for (size_t i = 0; i < threads->pairs.count; i++) {
        mp_pair thread = threads->pairs.items[i];
        write_text(json, i ? ",[" : "[",
                   thread.first == MP_POOLED ? "[smaller threads]"
                                             : json->history->threads.items[thread.first].label);
        fprintf(json->out, ",%" PRIu32 "]", thread.second);
    }
    putc(']', json->out);
}

static void write_stacks(writer *json)
{
    const mp_digest *digest = json->digest;
    fputs(",\n\"stacks\":[0,0", json->out);
    for (size_t i = 1; i < digest->stacks.pairs.count; i++)
        fprintf(json->out, ",%" PRIu32 ",%" PRIu32, digest->stacks.pairs.items[i].first,
                digest->stacks.pairs.items[i].second);
    fputs("],\n\"cells\":[", json->out);
    for (size_t i = 0; i < digest->cells.pairs.count; i++) {
        mp_pair cell = digest->cells.pairs.items[i], site = digest->sites.pairs.items[cell.second];
        fprintf(json->out, "%s%" PRIu32 ",%" PRIu32 ",%" PRIu32, comma(i), cell.first, site.first,
                site.second);
    }
    putc(']', json->out);
}

static void write_change(writer *json, uint64_t change, uint64_t unit)
{
    bool negative = change >> 63;
    fprintf(json->out, ",%s%" PRIu64, negative ? "-" : "", (negative ? -change : change) / unit);
}

static void write_layer(writer *json, unsigned index, uint64_t block_unit)
{
    const mp_layer *layer = &json->history->layers[index];
    write_text(json, index ? ",\n{\"name\":" : "{\"name\":", layer->name);
    fputs(",\"levels\":[", json->out);
    for (unsigned slice = 0; layer->has_levels && slice < json->history->slices; slice++) {
        fprintf(json->out, "%s[%" PRIu64, comma(slice), layer->levels[slice]);
        write_seconds(json, ",", layer->times[slice], json->report->origin);
        putc(']', json->out);
    }
    fputs("],\"steps\":[", json->out);
    for (size_t i = 0, written = 0; i < json->digest->steps.count; i++) {
        const mp_history_step *step = &json->digest->steps.items[i];
        if (step->layer != index || (!step->bytes && !step->blocks))
            continue;
        fprintf(json->out, "%s%" PRIu32 ",%d,%d", comma(written++), step->cell, step->born,
                step->slice);
        write_change(json, step->bytes, 1);
        write_change(json, step->blocks, block_unit);
    }
    fputs("]}", json->out);
}

static void write_layers(writer *json)
{
    unsigned one_block = json->history->one_block, unit = one_block;
    for (size_t i = 0; i < json->digest->steps.count; i++)
        if (json->digest->steps.items[i].blocks % one_block)
            unit = 1;
    fprintf(json->out, ",\n\"oneBlock\":%u,\"layers\":[", one_block / unit);
    for (unsigned layer = 0; layer < json->history->layer_count; layer++)
        write_layer(json, layer, unit);
    putc(']', json->out);
}

bool mp_html_write_data(FILE *out, const mp_report *report, const mp_digest *digest)
{
    writer json = {out, report, report->history, digest, false};
    write_heading(&json);
    write_moments(&json, "gaps", &report->gaps);
    write_moments(&json, "marks", &report->marks);
    write_grids(&json);
    write_timeline(&json);
    write_frames(&json);
    write_owners(&json);
    write_stacks(&json);
    write_layers(&json);
    putc('}', out);
    return !json.failed;
}
