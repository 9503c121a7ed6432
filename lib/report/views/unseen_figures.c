/* What a report says of the memory in RAM that is not in the heap's blocks. */
#include "lib/base/text.h"
#include "lib/report/views/measures.h"

void mp_figures_unseen_apart(mp_pass *pass)
{
    if (pass->unseen && pass->query->unseen == MP_UNSEEN_APART && !pass->report->comparison)
        mp_report_fact(pass->report, "unseen_peak_bytes",
                       mp_number(MP_VALUE_BYTES, mp_unseen_peak(pass->unseen)));
}

void mp_figures_unseen_left(mp_pass *pass, const char *advice)
{
    const mp_query *query = pass->query;
    if (query->unseen != MP_UNSEEN_ADDED)
        return;
    mp_query of_unseen = *query;
    of_unseen.only_unseen = true;
    pass->query = &of_unseen;
    mp_report *report = pass->report;
    uint64_t bytes = mp_pass_unseen(pass, MP_MEASURE_LEAKED);
    mp_report_fact(report, "unseen_left_bytes", mp_number(MP_VALUE_BYTES, bytes));
    if (bytes)
        mp_report_line(report, "Also left",
                       mp_report_text(report, "%s in RAM that no hook saw, in use or spare%s",
                                      mp_text_bytes(bytes).text, advice));
    pass->query = query;
}

static const char *add_part(mp_report *report, const char *text, uint64_t bytes, uint64_t least,
                            const char *what)
{
    if (bytes < least)
        return text;
    return mp_report_text(report, "%s%s%s of %s", text, *text ? "; " : "",
                          mp_text_bytes(bytes).text, what);
}

static const char *name_remainder(const mp_pass *pass, size_t processes)
{
    for (size_t i = 0; i < mp_replay_process_count(pass->replay); i++) {
        const mp_process *process = mp_replay_process(pass->replay, i);
        if (process->counted && (process->blind || process->culled || process->lost_events))
            return "unrecorded blocks and the allocator's overhead";
    }
    return processes > 1 ? "pages that processes share or have copied, and the allocator's overhead"
                         : "the allocator's overhead and spare memory (see mpreport fragmentation)";
}

const char *mp_figures_rest_of_rss(mp_pass *pass, size_t processes)
{
    enum { LEAST_PART = 20, LEAST_BYTES = 4 << 20 };
    const mp_query *query = pass->query;
    uint64_t rss = mp_replay_program_rss(pass->replay).bytes;
    if (query->unseen != MP_UNSEEN_ADDED || query->tids.count || query->functions.count ||
        rss <= pass->ledger->levels[MP_MEMORY_HEAP].peak)
        return NULL;
    mp_fixed_pages fixed = mp_unseen_fixed_pages(pass->unseen);
    uint64_t named =
        pass->ledger->levels[MP_MEMORY_HEAP].peak + fixed.code + fixed.data + fixed.stacks;
    uint64_t least = MP_HIGHER(rss / LEAST_PART, LEAST_BYTES);
    mp_report *report = pass->report;
    const char *text = add_part(report, "", fixed.code, least, "code");
    text = add_part(report, text, fixed.data, least, "static data");
    text = add_part(report, text, fixed.stacks, least, "stacks");
    /* By a line of its own. */
    bool is_explained = processes == 1 && pass->divergence.rss && !pass->divergence.is_slight;
    if (fixed.code && !is_explained)
        text = add_part(report, text, rss - MP_LOWER(rss, named), least,
                        name_remainder(pass, processes));
    const char *lead = named > rss + least ? "Not all of that was in RAM at peak RSS, which had"
                                           : "The rest of peak RSS:";
    return *text ? mp_report_text(report, "%s %s.", lead, text) : NULL;
}
