/* Chooses the one step that would give back most of what the allocator holds. */
#include "lib/base/text.h"
#include "lib/report/views/fragmentation.h"
#include "lib/report/views/residence.h"

typedef struct {
    const char *key, *text;
} remedy;

static const mp_spare *spare_of(const mp_pass *pass)
{
    return &pass->residence->account.spare;
}

static const char *amount(mp_pass *pass, double bytes)
{
    return mp_report_text(pass->report, "%s", mp_text_bytes(mp_whole_bytes(bytes)).text);
}

static double percent(uint64_t part, double whole)
{
    return MP_LOWER(100 * (double)part / whole, 100);
}

static bool stands_out(mp_spare_leader leader, double whole)
{
    return leader.name && (double)leader.bytes >= whole / 10;
}

static bool runs_python(const mp_pass *pass)
{
    for (size_t i = 1; i < pass->ledger->sites.count; i++)
        if (pass->ledger->sites.items[i].kind == MP_SITE_OBJECTS)
            return true;
    return false;
}

static remedy trim(mp_pass *pass, double bytes)
{
    mp_spare_leader above = mp_spare_find_leader(pass, MP_KEPT_BENEATH);
    const char *why =
        above.name && (double)above.bytes > bytes / 2
            ? mp_report_text(pass->report, ", and most of this lies under blocks of %s", above.name)
            : "";
    const char *call = runs_python(pass) ? "ctypes.CDLL(None).malloc_trim(0)" : "malloc_trim(0)";
    return (remedy){"malloc_trim",
                    mp_report_text(pass->report,
                                   "Call %s after freeing: it would return %s. By itself glibc "
                                   "gives back only the top of a heap%s.",
                                   call, amount(pass, bytes), why)};
}

static remedy return_pages(mp_pass *pass)
{
    static const char *const settings[MP_ALLOCATOR_COUNT] = {
        [MP_JEMALLOC] = "MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0",
        [MP_TCMALLOC] = "TCMALLOC_AGGRESSIVE_DECOMMIT=1",
        [MP_MIMALLOC] = "MIMALLOC_PURGE_DELAY=0 (before version 2.1, MIMALLOC_DECOMMIT_DELAY=0)"};
    mp_allocator_kind holder = mp_spare_holder(spare_of(pass), MP_SPARE_RETURNABLE);
    double bytes = spare_of(pass)->bytes[holder][MP_SPARE_RETURNABLE];
    if (!settings[holder])
        return trim(pass, bytes);
    return (remedy){"decay", mp_report_text(pass->report,
                                            "Run with %s. Then %s gives back free pages at once, "
                                            "up to %s here, at some cost in speed.",
                                            settings[holder], mp_allocator_name(holder),
                                            amount(pass, bytes))};
}

static remedy move_blocks(mp_pass *pass)
{
    const mp_spare *spare = spare_of(pass);
    double pinned = mp_spare_total(spare, MP_SPARE_PINNED);
    mp_allocator_kind holder = mp_spare_holder(spare, MP_SPARE_PINNED);
    bool is_python = holder == MP_PYMALLOC;
    mp_spare_leader leader = mp_spare_find_leader(pass, MP_KEPT_PINNED);
    if (is_python && pass->sampled && !mp_spare_is_filtered(pass) &&
        (double)leader.all < pinned / 2)
        return (remedy){"record_all",
                        "Record again with mprun --python-objects, to see which line's objects "
                        "keep Python's arenas in RAM. Too few of them were sampled."};
    const char *things = is_python ? "objects" : "blocks";
    const char *whose =
        stands_out(leader, pinned)
            ? mp_report_text(pass->report,
                             "the %s of %s, which account for %.0f%% of what is pinned", things,
                             leader.name, percent(leader.bytes, pinned))
            : mp_report_text(pass->report, "the long-lived %s that lie among the freed ones",
                             things);
    const char *how = is_python ? "make them before the short-lived ones, or do the short-lived "
                                  "work in a child process. Python gives back only an empty arena."
                      : holder == MP_GLIBC
                          ? "allocate them before the short-lived ones, or from a pool of their "
                            "own. Only then can malloc_trim(0) return the pages."
                          : "allocate them before the short-lived ones, or from a pool of their "
                            "own. No setting of the allocator frees a page that is in use.";
    return (remedy){"move", mp_report_text(pass->report, "Move %s: %s", whose, how)};
}

static remedy resize_blocks(mp_pass *pass)
{
    double rounding = mp_spare_total(spare_of(pass), MP_SPARE_ROUNDING);
    mp_spare_leader leader = mp_spare_find_leader(pass, MP_KEPT_ROUNDING);
    const char *example =
        stands_out(leader, rounding)
            ? mp_report_text(pass->report,
                             " %.0f%% of it is lost by %s, where a block of %s bytes takes %s.",
                             percent(leader.bytes, rounding), leader.name,
                             mp_text_count(leader.size).text, mp_text_count(leader.slot).text)
            : "";
    return (remedy){"resize",
                    mp_report_text(pass->report,
                                   "Ask for sizes that fill the allocator's classes, or for fewer "
                                   "and larger blocks: no trim returns rounding.%s",
                                   example)};
}

/* The most that the processes of the moment have each held, or 0 if filters hide some of it. */
static uint64_t sum_of_peaks(const mp_pass *pass)
{
    const mp_survey *survey = pass->residence->account.cutter.survey;
    uint64_t sum = 0;
    if (mp_spare_is_filtered(pass) || pass->subject->from)
        return 0;
    for (size_t i = 0; i < survey->process_count; i++)
        sum += mp_survey_snapshot(survey, i) ? pass->ledger->shares[i][MP_MEMORY_HEAP].peak : 0;
    return sum;
}

/* An arena cannot use another's free space. That shows where they hold far more than was ever live
 * at one time. One arena lowers the peak too, and takes no new code, so it is worth a trim that
 * returns somewhat more. */
static bool has_too_many_arenas(const mp_pass *pass, uint64_t peak)
{
    const mp_spare *spare = spare_of(pass);
    double saved = spare->in_thread_arenas - (double)peak;
    return peak && spare->large_arenas > 1 && saved > mp_spare_held(spare) / 3 &&
           saved > mp_spare_total(spare, MP_SPARE_RETURNABLE) * 2 / 3;
}

static remedy shrink_caches(mp_pass *pass)
{
    if (mp_spare_holder(spare_of(pass), MP_SPARE_CACHED) == MP_TCMALLOC)
        return (remedy){
            "no_thread_cache",
            "Run with TCMALLOC_TRANSFER_NUM_OBJ=2 TCMALLOC_AGGRESSIVE_DECOMMIT=1, and let the "
            "thread that frees call MallocExtension_MarkThreadIdle() afterwards. Each freed block "
            "that tcmalloc caches keeps its whole span in RAM."};
    return (remedy){
        "no_thread_cache",
        "Run with GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0, and call "
        "malloc_trim(0) after freeing. Each freed block that a thread caches keeps a page in RAM."};
}

static remedy look_closer(mp_pass *pass)
{
    mp_unknown_reason reason = mp_spare_why_unknown(spare_of(pass));
    if (reason == MP_UNKNOWN_LAYOUT)
        return (remedy){"unknown", "Not known. Most of it is with an allocator that a library "
                                   "bundles, or one that mp does not know: see its own settings."};
    if (mp_spare_may_be_live(pass))
        return (remedy){"record_all",
                        "Record the program from its start, with every block. This capture lacks "
                        "some, so it cannot show which pages are free."};
    return (remedy){"record_all",
                    mp_report_text(pass->report,
                                   "Record again %s. Samples show how much is free, but not "
                                   "whether a trim would return it.",
                                   reason == MP_UNKNOWN_OBJECTS ? "with mprun --python-objects"
                                                                : "without --sample")};
}

static remedy leave_alone(mp_pass *pass)
{
    if (mp_spare_matters(pass, mp_spare_left_out(pass)))
        return (remedy){"unknown",
                        "Not known. The allocator holds little beside live blocks, and the capture "
                        "does not show whether the memory that is left out is free."};
    return (remedy){"none", "None is needed: the allocator holds little beside live blocks. "
                            "mpreport resident has all of RSS."};
}

static remedy choose(mp_pass *pass)
{
    const mp_spare *spare = spare_of(pass);
    if (!mp_spare_matters(pass, mp_spare_held(spare)))
        return leave_alone(pass);
    uint64_t peak = sum_of_peaks(pass);
    if (has_too_many_arenas(pass, peak))
        return (remedy){"fewer_arenas",
                        mp_report_text(pass->report,
                                       "Run with MALLOC_ARENA_MAX=1, or 2 if threads then wait for "
                                       "each other. %s of glibc's thread arenas keep %s of free "
                                       "space apart, though no more than %s was live at once.",
                                       mp_text_count(spare->large_arenas).text,
                                       amount(pass, spare->in_thread_arenas),
                                       mp_text_bytes(peak).text)};
    switch (mp_spare_largest(spare)) {
    case MP_SPARE_ROUNDING:
        return resize_blocks(pass);
    case MP_SPARE_RETURNABLE:
        return return_pages(pass);
    case MP_SPARE_PINNED:
        return move_blocks(pass);
    case MP_SPARE_TOPS:
        return (remedy){
            "trim_threshold",
            mp_report_text(
                pass->report,
                "Run with GLIBC_TUNABLES=glibc.malloc.trim_threshold=131072:glibc.malloc."
                "mxfast=0. Then free() gives back the tops of thread arenas, %s here, "
                "which malloc_trim never does.",
                amount(pass, mp_spare_total(spare, MP_SPARE_TOPS)))};
    case MP_SPARE_CACHED:
        return shrink_caches(pass);
    default:
        return look_closer(pass);
    }
}

void mp_remedy_add(mp_pass *pass)
{
    remedy chosen = pass->residence->account.process_count ? choose(pass) : (remedy){0};
    mp_report_fact(pass->report, "remedy", mp_text(chosen.key));
    mp_report_fact(pass->report, "remedy_text", mp_text(chosen.text));
    if (!chosen.text)
        return;
    mp_report_line(pass->report, "Remedy", chosen.text);
    pass->report->closing_line = pass->report->lines.count;
}
