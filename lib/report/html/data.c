#include "lib/report/html/data.h"

#include "lib/report/html/json.h"

#include <inttypes.h>
#include <string.h>

static void write_heading(mp_page_data *json)
{
    const mp_report *report = json->report;
    const mp_history *history = json->history;
    putc('{', json->out);
    mp_data_answer(json, report);
    mp_data_text(json,
                 ",\"memory\":", report->has_unseen ? report->memory : mp_memory_word(report));
    mp_data_text(json, ",\"memoryOption\":", report->memory);
    mp_data_text(json, ",\"measure\":",
                 report->leads_with_resident              ? "resident"
                 : strcmp(report->view, "lifetimes") == 0 ? report->view
                                                          : report->measure);
    mp_data_text(json, ",\"by\":", history->by);
    mp_data_flag(json, "byCount", report->by_count);
    mp_data_flag(json, "inverted", history->inverted);
    mp_data_flag(json, "pruned", json->digest->pruned);
    mp_data_flag(json, "knowsProcesses", history->knows_processes);
    mp_data_flag(json, "knowsThreads", history->knows_threads);
    fprintf(json->out, ",\"decimals\":%u", report->decimals);
    const char *qualities[MP_QUALITY_KINDS];
    size_t count = mp_report_qualities(report, qualities);
    mp_data_texts(json, "capture", qualities, count);
    mp_data_flag(json, "residentIsEstimate", history->resident_is_estimate);
    mp_data_text(json, ",\"residentNotices\":", history->resident_notices);
    mp_data_texts(json, "scanNotices", history->scan_notices, history->slices);
    mp_data_texts(json, "overruns", report->overruns.items, report->overruns.count);
    mp_data_texts(json, "filters", history->wording.filters.items, history->wording.filters.count);
    mp_data_texts(json, "question", history->wording.question.items,
                  history->wording.question.count);
    mp_data_texts(json, "inputs", history->wording.inputs.items, history->wording.inputs.count);
}

static void write_answers(mp_page_data *json)
{
    fputs(",\n\"answers\":[", json->out);
    for (size_t i = 0; i < json->history->answer_count; i++) {
        fputs(i ? ",{" : "{", json->out);
        mp_data_answer(json, &json->history->answers[i]);
        putc('}', json->out);
    }
    putc(']', json->out);
}

static void write_moments(mp_page_data *json, const char *key, const mp_moments *moments)
{
    fprintf(json->out, ",\n\"%s\":[", key);
    for (size_t i = 0; i < moments->count; i++) {
        const mp_moment *moment = &moments->items[i];
        mp_data_seconds(json, i ? ",{\"time\":" : "{\"time\":", moment->time, json->report->origin);
        mp_data_seconds(json, ",\"span\":", moment->span, 0);
        mp_data_text(json, ",\"text\":", moment->text);
        fprintf(json->out, ",\"pid\":%" PRIu32 "}", moment->pid);
    }
    putc(']', json->out);
}

static void write_timeline(mp_page_data *json)
{
    const mp_history *history = json->history;
    if (!history->slice_length) {
        fputs(",\n\"timeline\":null", json->out);
        return;
    }
    mp_data_seconds(json, ",\n\"timeline\":{\"start\":", history->start, json->report->origin);
    mp_data_seconds(json, ",\"end\":", json->report->end, json->report->origin);
    mp_data_seconds(json, ",\"sliceLength\":", history->slice_length, 0);
    mp_data_flag(json, "boundedStart", history->bounded_start);
    mp_data_flag(json, "boundedEnd", history->bounded_end);
    uint64_t rss = 0;
    for (size_t i = 0; i < history->points.count; i++)
        rss = MP_HIGHER(rss, history->points.items[i].rss);
    fprintf(json->out, ",\"slices\":%u,\"pointsInSlice\":%u,\"points\":[", history->slices,
            history->points_in_slice);
    for (size_t i = 0; i < history->points.count; i++)
        fprintf(json->out, "%s[%" PRIu64 ",%" PRIu64 "]", mp_data_comma(i),
                history->points.items[i].bytes, history->points.items[i].rss);
    fprintf(json->out, "],\"limit\":%" PRIu64 ",\"firstSearch\":%u,\"bands\":[",
            mp_report_drawn_limit(json->report, rss), history->first_search);
    for (unsigned slice = 0; history->has_scans && slice < history->slices; slice++) {
        fputs(slice ? ",[" : "[", json->out);
        for (unsigned band = 0; band < MP_BANDS; band++)
            fprintf(json->out, "%s%" PRIu64, mp_data_comma(band), history->bands[slice][band]);
        putc(']', json->out);
    }
    fputs("]}", json->out);
}

static void write_frames(mp_page_data *json)
{
    static const mp_named_frame pooled = {.label = "[smaller stacks]"};
    const mp_pair_set *frames = &json->digest->frames;
    fputs(",\n\"frames\":[", json->out);
    for (size_t i = 0; i < frames->pairs.count; i++) {
        uint32_t id = frames->pairs.items[i].first;
        const mp_named_frame *frame =
            id == MP_POOLED ? &pooled : mp_names_frame(json->report->names, id);
        mp_data_text(json, i ? ",[" : "[", frame->label);
        mp_data_text(json, ",", frame->file);
        fprintf(json->out, ",%" PRIu32, frame->line);
        mp_data_text(json, ",", frame->module);
        fprintf(json->out, ",%s]", mp_data_truth(frame->kind == MP_FRAME_PYTHON));
    }
    putc(']', json->out);
}

static void write_owners(mp_page_data *json)
{
    const mp_pair_set *processes = &json->digest->processes, *threads = &json->digest->threads;
    fputs(",\n\"processes\":[", json->out);
    for (size_t i = 0; i < processes->pairs.count; i++) {
        uint32_t id = processes->pairs.items[i].first;
        mp_data_text(json, mp_data_comma(i),
                     id == MP_POOLED ? "[smaller processes]" : json->history->processes.items[id]);
    }
    fputs("],\n\"threads\":[", json->out);
    for (size_t i = 0; i < threads->pairs.count; i++) {
        mp_pair thread = threads->pairs.items[i];
        mp_data_text(json, i ? ",[" : "[",
                     thread.first == MP_POOLED ? "[smaller threads]"
                                               : json->history->threads.items[thread.first].label);
        fprintf(json->out, ",%" PRIu32 "]", thread.second);
    }
    putc(']', json->out);
}

static void write_stacks(mp_page_data *json)
{
    const mp_digest *digest = json->digest;
    fputs(",\n\"stacks\":[0,0", json->out);
    for (size_t i = 1; i < digest->stacks.pairs.count; i++)
        fprintf(json->out, ",%" PRIu32 ",%" PRIu32, digest->stacks.pairs.items[i].first,
                digest->stacks.pairs.items[i].second);
    fputs("],\n\"cells\":[", json->out);
    for (size_t i = 0; i < digest->cells.pairs.count; i++) {
        mp_pair cell = digest->cells.pairs.items[i], site = digest->sites.pairs.items[cell.second];
        fprintf(json->out, "%s%" PRIu32 ",%" PRIu32 ",%" PRIu32 ",%" PRIu32, mp_data_comma(i),
                cell.first / 2, site.first, site.second, cell.first % 2);
    }
    putc(']', json->out);
}

static void write_change(mp_page_data *json, uint64_t change, uint64_t unit)
{
    bool negative = change >> 63;
    fprintf(json->out, ",%s%" PRIu64, negative ? "-" : "", (negative ? -change : change) / unit);
}

static bool is_in_layer(const mp_history_step *step, unsigned layer)
{
    return step->layer == layer && (step->bytes || step->blocks || step->variance != 0);
}

static void write_variances(mp_page_data *json, unsigned layer)
{
    const mp_history_step *steps = json->digest->steps.items;
    bool any = false;
    for (size_t i = 0; i < json->digest->steps.count; i++)
        any |= steps[i].layer == layer && steps[i].variance != 0;
    fputs(",\"variances\":[", json->out);
    for (size_t i = 0, written = 0; any && i < json->digest->steps.count; i++)
        if (is_in_layer(&steps[i], layer))
            fprintf(json->out, "%s%.0f", mp_data_comma(written++), steps[i].variance);
    putc(']', json->out);
}

static void write_layer(mp_page_data *json, unsigned index, uint64_t block_unit, bool follows)
{
    const mp_layer *layer = &json->history->layers[index];
    mp_data_text(json, follows ? ",\n{\"name\":" : "{\"name\":", layer->name);
    fputs(",\"levels\":[", json->out);
    for (unsigned slice = 0; layer->has_levels && slice < json->history->slices; slice++) {
        fprintf(json->out, "%s[%" PRIu64, mp_data_comma(slice), layer->levels[slice]);
        mp_data_seconds(json, ",", layer->times[slice], json->report->origin);
        putc(']', json->out);
    }
    fputs("],\"steps\":[", json->out);
    for (size_t i = 0, count = 0; i < json->digest->steps.count; i++) {
        const mp_history_step *step = &json->digest->steps.items[i];
        if (!is_in_layer(step, index))
            continue;
        fprintf(json->out, "%s%" PRIu32 ",%d,%d", mp_data_comma(count++), step->cell, step->born,
                step->slice);
        write_change(json, step->bytes, 1);
        write_change(json, step->blocks, block_unit);
    }
    putc(']', json->out);
    write_variances(json, index);
    putc('}', json->out);
}

static void write_layers(mp_page_data *json)
{
    unsigned one_block = json->history->one_block, unit = one_block;
    for (size_t i = 0; i < json->digest->steps.count; i++)
        if (json->digest->steps.items[i].blocks % one_block)
            unit = 1;
    fprintf(json->out, ",\n\"oneBlock\":%u,\"layers\":[", one_block / unit);
    for (unsigned layer = 0, count = 0; layer < json->history->layer_count; layer++)
        if (json->history->layers[layer].name)
            write_layer(json, layer, unit, count++);
    putc(']', json->out);
}

bool mp_html_write_data(FILE *out, const mp_report *report, const mp_digest *digest)
{
    mp_page_data json = {out, report, report->history, digest, false};
    write_heading(&json);
    write_moments(&json, "gaps", &report->gaps);
    write_moments(&json, "marks", &report->marks);
    write_answers(&json);
    write_timeline(&json);
    write_frames(&json);
    mp_data_excerpts(&json);
    write_owners(&json);
    write_stacks(&json);
    write_layers(&json);
    putc('}', out);
    return !json.failed;
}
