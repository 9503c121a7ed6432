#include "libfmt/read/healing.h"

#include <errno.h>

/* Budgets, in about nanoseconds. Flips get what one search of 700 KiB takes. */
enum { SEARCH_PER_BYTE = 12, SEARCH_PER_SMALL_BYTE = 500, SMALL_FILE = 1 << 20 };
enum { SEARCH_AT_LEAST = 4 << 20, MOST_PATCHES = 12, OPENING = 256 };
static const uint64_t FLIP_BUDGET = (uint64_t)1 << 31;

bool mp_healing_is_called_for(const mp_reader *reader, const mp_input *input)
{
    mp_status verdict = input->report.after_healing.status;
    return !reader->never_heals && !input->stops_at_damage && !input->bare_records &&
           !input->report.growing && (verdict == MP_CORRUPT || verdict == MP_TRUNCATED) &&
           input->healing.patches < MOST_PATCHES && input->landmarks.count;
}

const mp_file *mp_healing_stored_file(const mp_input *input)
{
    const mp_file *file = &input->file;
    for (const mp_patch *patch = input->healing.patch; patch; patch = patch->earlier)
        file = &patch->below;
    return file;
}

static bool agree(mp_reader *reader, const mp_file *a, const mp_file *b, size_t size, bool at_end)
{
    uint8_t x[OPENING], y[OPENING];
    return a->size >= size && b->size >= size &&
           !mp_file_read(&reader->files, a, x, size, at_end ? a->size - size : 0) &&
           !mp_file_read(&reader->files, b, y, size, at_end ? b->size - size : 0) &&
           memcmp(x, y, size) == 0;
}

/* A merge shares streams with its inputs too, but not their other records. */
static bool is_copy(mp_reader *reader, const mp_input *a, const mp_input *b)
{
    const mp_file *x = mp_healing_stored_file(a), *y = mp_healing_stored_file(b);
    return x->size == y->size ||
           (a->evidence.file_id && a->evidence.file_id == b->evidence.file_id) ||
           agree(reader, x, y, OPENING, false) || agree(reader, x, y, MP_SEAL_RECORD_SIZE, true);
}

static void find_copies(mp_reader *reader, const mp_input *input, mp_healer *healer)
{
    for (size_t i = 0; i < input->streams.count; i++) {
        const mp_catalog_entry *stream = input->streams.items[i];
        size_t tried = input->index;
        for (size_t j = 0; j < stream->extents.count && healer->copy_count < MP_MOST_COPIES; j++) {
            const mp_input *other = reader->inputs.items[stream->extents.items[j].input];
            bool known = other == input || other->index == tried || other->bare_records;
            for (size_t k = 0; k < healer->copy_count; k++)
                known |= healer->copies[k] == &other->file;
            tried = other->index;
            if (!known && is_copy(reader, input, other))
                healer->copies[healer->copy_count++] = &other->file;
        }
    }
}

static void begin(mp_input *input, bool with_copies)
{
    mp_input_healing *healing = &input->healing;
    uint64_t size = input->file.size;
    if (!healing->begun)
        healing->flip_budget = FLIP_BUDGET;
    if (!healing->begun || with_copies != healing->with_copies)
        healing->search_budget = SEARCH_AT_LEAST + SEARCH_PER_BYTE * size +
                                 SEARCH_PER_SMALL_BYTE * MP_LOWER(size, SMALL_FILE);
    healing->begun = true;
    healing->with_copies = with_copies;
}

/* The cheapest first. Gives the way that has added to the patch, or 0. */
static unsigned try_each_way(mp_healer *healer, bool flips_are_spent)
{
    mp_heal_by_parity(healer);
    if (healer->patch->edits.count)
        return MP_HEALED_BY_PARITY;
    mp_heal_by_copies(healer);
    if (healer->patch->edits.count)
        return MP_HEALED_BY_COPY;
    if (!flips_are_spent)
        mp_heal_flips(healer);
    return healer->patch->edits.count ? MP_HEALED_BY_FLIP : 0;
}

static void apply(mp_input *input, mp_patch *patch, unsigned way)
{
    mp_input_healing *healing = &input->healing;
    if (!healing->patch) {
        healing->stored_report = input->report;
        healing->stored_evidence = input->evidence;
        healing->stored_content_records = input->content_records;
    }
    patch->earlier = healing->patch;
    healing->patch = patch;
    healing->patches++;
    healing->ways |= way;
    mp_patch_apply(patch, &input->file);
    input->following = MP_NOT_FOLLOWED;
}

mp_status mp_healing_step(mp_reader *reader, mp_input *input, bool with_copies, bool *changed)
{
    mp_input_healing *healing = &input->healing;
    mp_healer healer = {
        .files = &reader->files, .file = &input->file, .landmarks = &input->landmarks};
    *changed = false;
    if (with_copies)
        find_copies(reader, input, &healer);
    if (with_copies ? !healer.copy_count : healing->settled)
        return MP_OK;
    healer.patch = mp_zeroed(reader->allocator, sizeof *healer.patch);
    if (!healer.patch)
        return mp_fail_memory(reader);
    healer.patch->files = &reader->files;
    begin(input, with_copies);
    healer.was_rebuilt = healing->ways & MP_HEALED_BY_PARITY;
    healer.search_budget = healing->search_budget;
    healer.flip_budget = healing->flip_budget;
    unsigned way = try_each_way(&healer, healing->settled);
    mp_release(reader->allocator, healer.window.bytes.items);
    healing->search_budget = healer.search_budget;
    healing->flip_budget = healer.flip_budget;
    input->evidence.healing.obstacle = healing->obstacle = healer.obstacle;
    *changed = way && !healer.error;
    healing->settled = !way && !input->following;
    if (*changed)
        apply(input, healer.patch, way);
    else
        mp_patch_free(healer.patch);
    return healer.error ? mp_fail_errno(reader, input, healer.error, 0) : MP_OK;
}

void mp_healing_report(mp_input *input)
{
    const mp_input_healing *healing = &input->healing;
    mp_input_report *report = &input->report;
    mp_healing_evidence done = {.obstacle = healing->obstacle,
                                .unreadable_bytes = report->unreadable_bytes};
    report->after_healing = report->verdict;
    report->lossless = report->complete;
    for (size_t i = 0; i < input->landmarks.count; i++)
        done.has_parity |= input->landmarks.items[i].kind == MP_LANDMARK_PARITY;
    if (healing->patch && !mp_refuses(report->verdict.status)) {
        const mp_input_report *stored = &healing->stored_report;
        const mp_evidence healed = input->evidence;
        done.has_parity |= healing->stored_evidence.healing.has_parity;
        done.events = mp_before(report->events, stored->events);
        report->healed = done.events || report->unreadable_bytes < stored->unreadable_bytes ||
                         report->verdict.status < stored->verdict.status;
        done.ways = report->healed ? healing->ways : 0;
        input->evidence = healing->stored_evidence;
        memcpy(input->evidence.writer, healed.writer, sizeof healed.writer);
        input->evidence.file_id = healed.file_id;
        /* A closer check may have found an earlier fault, which no damage caused. */
        const mp_damage *first = &healed.damage[0];
        if (report->verdict.status == MP_CORRUPT && healed.damage_count &&
            first->offset + MP_HIGHER(first->length, 1) <= stored->verdict.offset)
            input->evidence.damage[0] = *first;
        else
            report->verdict = stored->verdict;
        report->size = stored->size;
        report->unreadable_bytes = stored->unreadable_bytes;
        report->complete = false;
        done.records = mp_before(input->content_records, healing->stored_content_records);
    }
    input->evidence.healing = done;
}
