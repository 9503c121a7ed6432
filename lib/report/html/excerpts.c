/* The page holds only the lines near its frames, and no more of them than a share of its size. */
#include "lib/report/html/json.h"

#include <inttypes.h>
#include <string.h>

enum { LINES_AROUND = 6, MOST_BYTES = 3 << 20, BYTES_BESIDE_LINE = 10 };

typedef struct {
    const mp_named_frame *frame;
    bool is_blamed;
} place;

typedef struct {
    mp_page_data *json;
    MP_VECTOR(place) places;
    size_t files, bytes;
} excerpter;

static int by_file(const place *a, const place *b)
{
    int order = strcmp(a->frame->file, b->frame->file);
    return order ? order : strcmp(a->frame->module, b->frame->module);
}

static int by_line(const void *left, const void *right)
{
    const place *a = left, *b = right;
    int order = by_file(a, b);
    return order ? order : MP_ORDER(a->frame->line, b->frame->line);
}

static bool list_places(excerpter *work)
{
    const mp_digest *digest = work->json->digest;
    if (!MP_EXTEND(work->places, digest->frames.pairs.count))
        return false;
    for (size_t i = 0; i < digest->sites.pairs.count; i++)
        work->places.items[digest->sites.pairs.items[i].second].is_blamed = true;
    size_t kept = 0;
    for (size_t i = 0; i < work->places.count; i++) {
        uint32_t id = digest->frames.pairs.items[i].first;
        place one = {mp_names_frame(work->json->report->names, id == MP_POOLED ? 0 : id),
                     work->places.items[i].is_blamed};
        if (one.frame->line)
            work->places.items[kept++] = one;
    }
    work->places.count = kept;
    MP_SORT(work->places, by_line);
    return true;
}

static void write_lines(excerpter *work, mp_source_file *source, const place *first,
                        const place *end)
{
    char line[MP_SOURCE_LINE_SIZE];
    uint32_t number = 1;
    size_t written = 0;
    for (const place *at = first; at < end && work->bytes < MOST_BYTES; at++) {
        number = MP_HIGHER(number, at->frame->line - MP_LOWER(at->frame->line, LINES_AROUND));
        for (; number <= (uint64_t)at->frame->line + LINES_AROUND &&
               mp_source_line(source, number, line);
             number++) {
            fprintf(work->json->out, "%s\"%" PRIu32 "\":", mp_data_comma(written++), number);
            mp_data_text(work->json, "", line);
            work->bytes += strlen(line) + BYTES_BESIDE_LINE;
        }
    }
}

static void write_file(excerpter *work, const place *first, const place *end)
{
    mp_page_data *json = work->json;
    mp_source_file source;
    mp_status status = mp_source_open(&source, json->report->sources, first->frame);
    json->failed |= status == MP_NOMEM;
    if (status == MP_OK) {
        mp_data_text(json, work->files++ ? ",\n[" : "[", first->frame->file);
        mp_data_text(json, ",", first->frame->module);
        fputs(",{", json->out);
        write_lines(work, &source, first, end);
        fputs("}]", json->out);
    }
    mp_source_close(&source);
}

static void write_files(excerpter *work, bool blamed)
{
    const place *places = work->places.items;
    for (size_t first = 0, end = 0; first < work->places.count; first = end) {
        bool is_blamed = false;
        for (; end < work->places.count && !by_file(&places[first], &places[end]); end++)
            is_blamed |= places[end].is_blamed;
        if (is_blamed == blamed && work->bytes < MOST_BYTES)
            write_file(work, &places[first], &places[end]);
    }
}

void mp_data_excerpts(mp_page_data *json)
{
    excerpter work = {.json = json};
    fputs(",\n\"sources\":[", json->out);
    if (list_places(&work)) {
        write_files(&work, true);
        write_files(&work, false);
    } else {
        json->failed = true;
    }
    putc(']', json->out);
    free(work.places.items);
}
