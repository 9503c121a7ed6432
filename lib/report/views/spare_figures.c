/* The parts of the allocator's spare memory, as facts, lines, a table and a phrase. */
#include "lib/base/text.h"
#include "lib/report/views/fragmentation.h"
#include "lib/report/views/residence.h"
#include "libfmt/times.h"

enum { NOTABLE_PART = 10, LEAST_NOTABLE = 4 << 20 };

#define KEY(name, key, words) key,
#define WORDS(name, key, words) words,
static const char *const part_keys[] = {MP_SPARE_PARTS(KEY)};
static const char *const part_words[] = {MP_SPARE_PARTS(WORDS)};

bool mp_spare_matters(const mp_pass *pass, double bytes)
{
    const mp_account *account = &pass->residence->account;
    double rss = (double)mp_resident_total(account) - account->causes[MP_CAUSE_PROFILER];
    return bytes >= LEAST_NOTABLE && bytes >= rss / NOTABLE_PART;
}

double mp_spare_left_out(const mp_pass *pass)
{
    const mp_account *account = &pass->residence->account;
    return account->causes[MP_CAUSE_ANONYMOUS] + mp_spare_total(&account->spare, MP_SPARE_OTHER);
}

static bool is_kind_of_free_space(mp_spare_part part)
{
    return part > MP_SPARE_ROUNDING && part < MP_SPARE_UNKNOWN;
}

/* Where nearly all free space is of no known kind, the little that is known would mislead. */
static bool is_known(const mp_pass *pass, mp_spare_part part)
{
    const mp_account *account = &pass->residence->account;
    double known = 0;
    for (unsigned each = 0; each < MP_SPARE_PART_COUNT; each++)
        known += is_kind_of_free_space(each) ? mp_spare_total(&account->spare, each) : 0;
    double unknown = account->spare.unknown[mp_spare_why_unknown(&account->spare)];
    return account->process_count &&
           (!is_kind_of_free_space(part) || known >= unknown / NOTABLE_PART);
}

static uint64_t bytes_of(const mp_spare *spare, mp_spare_part part)
{
    return mp_whole_bytes(mp_spare_total(spare, part));
}

void mp_spare_facts(mp_pass *pass)
{
    const mp_spare *spare = &pass->residence->account.spare;
    for (unsigned part = 0; part < MP_SPARE_PART_COUNT; part++)
        mp_report_fact(pass->report, mp_report_text(pass->report, "%s_bytes", part_keys[part]),
                       mp_number(is_known(pass, part) ? MP_VALUE_BYTES : MP_VALUE_NONE,
                                 bytes_of(spare, part)));
}

static const char *words_of(const mp_pass *pass, mp_spare_part part)
{
    const mp_spare *spare = &pass->residence->account.spare;
    /* Only the caches of these two are followed. */
    const mp_allocator_kind holder = mp_spare_holder(spare, part);
    if (part == MP_SPARE_RETURNABLE && holder != MP_GLIBC && holder != MP_TCMALLOC)
        return "whole free pages, which the allocator can return unless it caches a block there";
    if (part != MP_SPARE_UNKNOWN)
        return part_words[part];
    if (mp_spare_may_be_live(pass))
        return "free space, or blocks that were not recorded";
    return mp_spare_why_unknown(spare) == MP_UNKNOWN_LAYOUT
               ? "free space or rounding, in an allocator whose layout is not known"
               : "free space, by an estimate; samples do not show whether it is pinned";
}

void mp_spare_lines(mp_pass *pass)
{
    static const char *const labels[MP_SPARE_OTHER] = {"Rounding",   "Returnable", "Pinned",
                                                       "Arena tops", "Cached",     "Not known"};
    const mp_spare *spare = &pass->residence->account.spare;
    for (unsigned part = 0; part < MP_SPARE_OTHER; part++) {
        uint64_t bytes = bytes_of(spare, part);
        if (is_known(pass, part) &&
            (part <= MP_SPARE_PINNED || (double)bytes > mp_spare_held(spare) / 100))
            mp_report_line(pass->report, labels[part],
                           mp_report_text(pass->report, "%s: %s", mp_text_bytes(bytes).text,
                                          words_of(pass, part)));
    }
}

void mp_spare_add_table(mp_pass *pass)
{
    mp_report *report = pass->report;
    const mp_account *account = &pass->residence->account;
    mp_grid *grid = mp_report_grid(report, "spare", "What the allocator holds beside live blocks");
    grid->label_title = "PART";
    grid->whole = mp_resident_total(account);
    grid->footer = "mpreport fragmentation has the sites, and a remedy";
    grid->only_for_programs = !mp_spare_matters(pass, mp_spare_held(&account->spare));
    for (unsigned part = 0; part < MP_SPARE_PART_COUNT; part++) {
        uint64_t bytes = bytes_of(&account->spare, part);
        if (!bytes || !is_known(pass, part))
            continue;
        mp_report_row(report, grid, (mp_row){.label = words_of(pass, part), .weight = bytes});
        mp_report_cell(report, grid, "bytes", "RESIDENT", mp_number(MP_VALUE_BYTES, bytes));
        mp_report_cell(report, grid, "part", NULL, mp_text(part_keys[part]));
    }
}

const char *mp_spare_at_option(mp_report *report, uint64_t time)
{
    char seconds[MP_TIME_TEXT_SIZE];
    mp_time_seconds(seconds, time, report->origin, report->decimals);
    return mp_report_text(report, "--at=%s", seconds);
}

static const char *whereabouts(mp_pass *pass, mp_spare_part part)
{
    const mp_spare *spare = &pass->residence->account.spare;
    if (part == MP_SPARE_TOPS)
        return "at the tops of thread arenas";
    if (part == MP_SPARE_CACHED)
        return "around the blocks that threads cache";
    if (part == MP_SPARE_RETURNABLE)
        return mp_spare_holder(spare, part) == MP_GLIBC ? "that malloc_trim would return"
                                                        : "in whole free pages";
    mp_spare_leader leader = mp_spare_find_leader(pass, MP_KEPT_PINNED);
    if (leader.name && leader.bytes > bytes_of(spare, part) / 2)
        return mp_report_text(pass->report, "on pages pinned by live blocks, most by %s",
                              leader.name);
    return "on pages pinned by live blocks";
}

const char *mp_spare_cause_text(mp_pass *pass)
{
    const mp_spare *spare = &pass->residence->account.spare;
    mp_spare_part part = mp_spare_largest(spare);
    mp_text_number bytes = mp_text_bytes(bytes_of(spare, part));
    const char *freed = mp_cause_words(MP_CAUSE_FREED);
    if (is_kind_of_free_space(part))
        return mp_report_text(pass->report, "%s (%s %s)", freed, bytes.text,
                              whereabouts(pass, part));
    if (part == MP_SPARE_ROUNDING || mp_spare_may_be_live(pass))
        return mp_report_text(
            pass->report, "%s (%s)",
            mp_cause_words(part == MP_SPARE_ROUNDING ? MP_CAUSE_OVERHEAD : MP_CAUSE_UNTRACKED),
            bytes.text);
    bool has_rounding = mp_spare_why_unknown(spare) == MP_UNKNOWN_LAYOUT;
    return mp_report_text(pass->report, "%s (%s %s)", freed, has_rounding ? "up to" : "about",
                          bytes.text);
}
