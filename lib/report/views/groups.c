#include "lib/report/views/groups.h"

#include "lib/base/hash.h"
#include "lib/base/id_map.h"
#include "lib/base/paths.h"
#include "lib/heap/suspects.h"
#include "lib/report/views/measures.h"
#include "lib/report/views/residence.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

void mp_groups_free(mp_groups *groups)
{
    free(groups->entries.items);
    free(groups->owners.items);
    mp_map_clear(NULL, &groups->owner_index);
}

mp_likeness mp_groups_likeness(const mp_query *query)
{
    if (query->by == MP_BY_MODULE)
        return MP_ALIKE_MODULE;
    return query->by == MP_BY_FUNCTION ? MP_ALIKE_FUNCTION : MP_ALIKE_LINE;
}

uint32_t mp_groups_frame(const mp_query *query, uint32_t stack)
{
    if (query->by == MP_BY_MODULE)
        return mp_names_stack(query->names, mp_stack_from_allocating(query->names, stack))->frame;
    return mp_names_stack(query->names, stack)->headline;
}

static uint64_t key_of_stack(const mp_query *query, uint32_t stack)
{
    if (query->by == MP_BY_STACK)
        return stack;
    return mp_frame_alike(query->names, mp_groups_frame(query, stack), mp_groups_likeness(query));
}

void mp_groups_rekey(mp_groups *groups, const mp_query *query)
{
    for (size_t i = 0; i < groups->entries.count && !mp_groups_by_owner(query); i++)
        groups->entries.items[i].key = key_of_stack(query, groups->entries.items[i].stack);
}

/* Lets the replay so far move headlines. */
static void settle_blame(mp_groups *groups, mp_pass *pass)
{
    groups->blame_is_settled = true;
    pass->report->failed |= !mp_excuse_suspects(pass->query->names, pass->ledger, NULL);
}

static mp_group_owner describe_owner(mp_pass *pass, const mp_site *site)
{
    const mp_process *process = mp_replay_process(pass->replay, site->process);
    size_t stream = process->first_stream;
    mp_group_owner owner = {.pid = mp_pass_header(pass, stream)->pid,
                            .stream = (uint32_t)stream + 1};
    if (pass->query->by == MP_BY_PROCESS) {
        owner.name = mp_pass_process_name(pass, process);
        owner.rank_plus_one = mp_pass_header(pass, stream)->rank_plus_one;
        const char *rank = owner.rank_plus_one ? mp_report_text(pass->report, "rank %" PRIu32 ": ",
                                                                owner.rank_plus_one - 1)
                                               : "";
        owner.label = mp_report_text(pass->report, "%" PRIu32 " %s%s", owner.pid, rank, owner.name);
    } else {
        const mp_thread *thread = mp_replay_find_thread(pass->replay, site->process, site->tid);
        owner.tid = site->tid;
        owner.name = thread ? mp_pass_string(pass, thread->name_stream, thread->name) : "";
        owner.label = mp_report_text(pass->report, "%" PRIu32 "/%" PRIu32 "%s%s", owner.pid,
                                     owner.tid, *owner.name ? " " : "", owner.name);
    }
    if (pass->query->subject_count == 1)
        return owner;
    const char *name = pass->query->by == MP_BY_PROCESS
                           ? mp_base_name(mp_pass_header(pass, stream)->executable)
                           : owner.name;
    return (mp_group_owner){.name = name, .label = *name ? name : "[unnamed]"};
}

mp_group mp_groups_entry(mp_groups *groups, mp_pass *pass, size_t index)
{
    const mp_query *query = pass->query;
    const mp_site *site = &pass->ledger->sites.items[index];
    mp_group entry = {.key = site->tag,
                      .stack = site->tag,
                      .stacks = 1,
                      .kind = site->kind,
                      .by_mapping = site->by_mapping};
    if (!mp_groups_by_owner(query)) {
        if (pass->finished && !groups->blame_is_settled)
            settle_blame(groups, pass);
        entry.key = key_of_stack(query, site->tag);
        return entry;
    }
    entry.key = mp_map_key((size_t)site->process * 2 + (pass->subject != query->subjects),
                           query->by == MP_BY_THREAD ? site->tid : 0);
    const mp_map_slot *known = mp_map_get(&groups->owner_index, entry.key);
    entry.owner = known ? known->extra : (uint32_t)groups->owners.count;
    if (!known) {
        MP_REPORT_ADD(pass->report, groups->owners, describe_owner(pass, site));
        if (!mp_map_put(&groups->owner_index, (mp_map_slot){entry.key, 1, entry.owner}))
            pass->report->failed = true;
    }
    if (query->subject_count > 1 && !pass->report->failed) {
        const char *name = groups->owners.items[entry.owner].name;
        entry.key = mp_hash(name, strlen(name));
    }
    return entry;
}

/* Sites with one named stack and owner share an entry. `places` has their indexes plus 1. */
static void add_entry(mp_groups *groups, mp_report *report, mp_id_map *places,
                      const mp_group *entry)
{
    uint64_t id = (uint64_t)entry->owner << 32 | entry->stack;
    uint32_t place = mp_id_map_get(places, id);
    if (place) {
        mp_group_add(&groups->entries.items[place - 1], entry);
        return;
    }
    MP_REPORT_ADD(report, groups->entries, *entry);
    report->failed |= !mp_id_map_put(NULL, places, id, (uint32_t)groups->entries.count);
}

/* Nothing can free a lost block, so a gap after its search casts no doubt on it. */
static bool may_be_false(const mp_pass *pass, size_t site, mp_measure measure)
{
    if (measure != MP_MEASURE_LOST)
        return mp_measure_is_of_leaks(measure);
    const mp_process *process =
        mp_replay_process(pass->replay, pass->ledger->sites.items[site].process);
    return process->searches.follows_gap || !process->searches.count;
}

void mp_groups_collect(mp_groups *groups, mp_pass *pass, mp_measure measure, bool before)
{
    mp_id_map places = {0};
    settle_blame(groups, pass);
    for (size_t i = 1; i < pass->ledger->sites.count && !pass->report->failed; i++) {
        mp_amount amount = mp_pass_measure(pass, i, measure);
        if (!amount.blocks && !amount.bytes)
            continue;
        mp_group entry = mp_groups_entry(groups, pass, i);
        *(before ? &entry.before : &entry.amount) = amount;
        if (may_be_false(pass, i, measure))
            entry.doubtful = MP_LOWER(mp_pass_doubtful(pass, i), amount.bytes);
        if (measure == MP_MEASURE_LOST)
            entry.indirect = mp_pass_leaks(pass, i).parts[MP_LEAK_INDIRECT].bytes;
        if (measure == MP_MEASURE_RESIDENT) {
            entry.requested = mp_residence_of(pass, i).requested.bytes;
            entry.swapped = mp_whole_bytes(mp_residence_of(pass, i).swapped);
        }
        add_entry(groups, pass->report, &places, &entry);
    }
    mp_id_map_clear(NULL, &places);
}

static int compare_keys(const void *left, const void *right)
{
    const mp_group *a = left, *b = right;
    return a->key != b->key ? MP_ORDER(a->key, b->key) : MP_ORDER(a->stack, b->stack);
}

static int compare_weights(const void *left, const void *right)
{
    const mp_group *a = left, *b = right;
    return a->weight != b->weight ? MP_ORDER(b->weight, a->weight) : compare_keys(a, b);
}

static void vote_on_kind(mp_group *sum, const mp_group *entry)
{
    uint64_t ours = sum->amount.bytes + sum->before.bytes - sum->dissent;
    uint64_t theirs = entry->amount.bytes + entry->before.bytes - entry->dissent;
    sum->dissent += entry->dissent;
    if (sum->kind != entry->kind || sum->by_mapping != entry->by_mapping)
        sum->dissent += 2 * MP_LOWER(ours, theirs);
    if (theirs > ours) {
        sum->kind = entry->kind;
        sum->by_mapping = entry->by_mapping;
    }
}

void mp_group_add(mp_group *sum, const mp_group *entry)
{
    vote_on_kind(sum, entry);
    mp_amount_add(&sum->amount, entry->amount);
    mp_amount_add(&sum->before, entry->before);
    sum->doubtful += entry->doubtful;
    sum->indirect += entry->indirect;
    sum->requested += entry->requested;
    sum->swapped += entry->swapped;
}

static uint64_t weigh(const mp_pass *pass, const mp_group *group)
{
    if (pass->query->by_count)
        return mp_change(MP_VALUE_COUNT, mp_amount_blocks(group->before),
                         mp_amount_blocks(group->amount))
            .number;
    return mp_change(MP_VALUE_BYTES, group->before.bytes, group->amount.bytes).number;
}

static void merge_stacks(mp_groups *groups, const mp_pass *pass)
{
    /* After a failure, entries may refer to owners that are not there. */
    if (pass->report->failed)
        groups->entries.count = 0;
    MP_SORT(groups->entries, compare_keys);
    mp_group *entries = groups->entries.items;
    size_t kept = 0;
    for (size_t i = 0; i < groups->entries.count; i++) {
        if (kept && !compare_keys(&entries[kept - 1], &entries[i]))
            mp_group_add(&entries[kept - 1], &entries[i]);
        else
            entries[kept++] = entries[i];
        entries[kept - 1].weight = weigh(pass, &entries[kept - 1]);
    }
    groups->entries.count = kept;
}

void mp_groups_add_profile(mp_groups *groups, mp_pass *pass)
{
    merge_stacks(groups, pass);
    for (size_t i = 0; i < groups->entries.count; i++) {
        const mp_group *entry = &groups->entries.items[i];
        const char *root =
            mp_groups_by_owner(pass->query) ? groups->owners.items[entry->owner].label : NULL;
        MP_REPORT_ADD(pass->report, pass->report->profile,
                      (mp_sample){root, entry->stack, entry->amount.bytes,
                                  mp_amount_blocks(entry->amount), entry->before.bytes,
                                  mp_amount_blocks(entry->before), (float)entry->amount.variance,
                                  (float)entry->before.variance});
    }
}

void mp_groups_rank(mp_groups *groups, const mp_pass *pass)
{
    merge_stacks(groups, pass);
    mp_group *entries = groups->entries.items;
    size_t kept = 0;
    for (size_t i = 0; i < groups->entries.count;) {
        mp_group group = entries[i++];
        for (; i < groups->entries.count && entries[i].key == group.key; i++) {
            mp_group_add(&group, &entries[i]);
            group.stacks++;
            if (entries[i].weight > group.weight) {
                group.weight = entries[i].weight;
                group.stack = entries[i].stack;
            }
        }
        group.weight = weigh(pass, &group);
        if (group.weight || group.amount.blocks != group.before.blocks)
            entries[kept++] = group;
    }
    groups->entries.count = kept;
    MP_SORT(groups->entries, compare_weights);
}
