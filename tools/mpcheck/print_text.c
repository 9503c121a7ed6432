/* The verdict for people: one line for a file that is fine or unusable, and a few for the rest. */
#include "lib/base/text.h"
#include "tools/common/print.h"
#include "tools/mpcheck/verdict.h"

#include <inttypes.h>
#include <string.h>

static const char *const breaches[] = {
    [MP_RULE_FILE_EMPTY] = "it is empty",
    [MP_RULE_FILE_ZEROS] = "zeros stand in place of records",
    [MP_RULE_RECORD_COMPLETE] = "it ends in the middle of a record",
    [MP_RULE_FILE_SIGNATURE] = "it does not start with the signature",
    [MP_RULE_RECORD_SYNC] = "no record starts where one should",
    [MP_RULE_RECORD_HEADER_HASH] = "a record's header does not match its hash",
    [MP_RULE_RECORD_PAYLOAD_HASH] = "a record does not match its hash",
    [MP_RULE_RECORD_FIELDS] = "a record's header does not fit its type",
    [MP_RULE_FILE_HEADER] = "the file header is missing or out of place",
    [MP_RULE_STREAM_CLOSED] = "a record follows the end of its stream",
    [MP_RULE_STREAM_NUMBER] = "a record is out of sequence",
    [MP_RULE_STREAM_HEADER] = "a stream does not start with its header",
    [MP_RULE_STREAM_EVENTS] = "the count of events jumps",
    [MP_RULE_STREAM_TIME] = "time runs backwards",
    [MP_RULE_PAYLOAD_CODEC] = "a record does not decompress",
    [MP_RULE_PAYLOAD_SYNTAX] = "a record is malformed",
    [MP_RULE_EVENTS_COLUMNS] = "a batch of events is malformed",
    [MP_RULE_EVENTS_SHAPE] = "an event has an impossible shape",
    [MP_RULE_EVENTS_ADDRESS] = "an event's address refers to nothing",
    [MP_RULE_EVENTS_TIME] = "the times do not fit their events",
    [MP_RULE_EVENTS_THREAD] = "the threads do not fit their events",
    [MP_RULE_INDEX_ENTRIES] = "the index does not match the records",
    [MP_RULE_SEAL_LENGTH] = "the file is not as long as its seal says",
    [MP_RULE_SEAL_COUNT] = "the seal counts other records than are there",
    [MP_RULE_SEAL_DIGEST] = "the records are not the ones that were sealed",
    [MP_RULE_SEAL_INDEX] = "the seal names the wrong index",
    [MP_RULE_SEAL_STREAMS] = "a stream has no end before the seal",
    [MP_RULE_FILE_SEAL] = "it ends without a seal",
    [MP_RULE_FILE_WRAPPER] = "its compression is not whole",
};

static const char *breach_of(const char *rule)
{
    for (size_t i = 0; i < sizeof breaches / sizeof *breaches; i++) {
        if (breaches[i] && strcmp(mp_rule_error((mp_rule)i, 0).rule, rule) == 0)
            return breaches[i];
    }
    return "it breaks a rule of the format";
}

static void print_one_line(const mp_checkup *check)
{
    const mp_check_finding *found = &check->findings[0];
    printf("%s [%s]: ", mp_status_name(check->verdict.status), check->verdict.rule);
    mp_text_write(stdout, MP_TEXT_TERMINAL, found->message);
    fputs("; ", stdout);
    mp_text_write(stdout, MP_TEXT_TERMINAL, found->advice);
    putchar('\n');
}

static void print_verdict(const mp_checkup *check)
{
    const mp_error *verdict = &check->verdict;
    const mp_evidence *evidence = check->evidence;
    fputs(mp_status_name(verdict->status), stdout);
    if (verdict->status == MP_OK) {
        printf("%s%s: ", check->depth.quick ? " (hashes only)" : "",
               check->input->complete ? "" : ", but not complete");
    } else {
        printf(" at offset %" PRIu64 "%s: %s [%s]\n", verdict->offset,
               evidence->wrapper ? " of the unpacked data" : "", breach_of(verdict->rule),
               verdict->rule);
        print_label(stdout, "good:");
    }
    print_amount(stdout, &check->contents);
    if (evidence->good_events && evidence->good_events < check->contents.events)
        printf("; %s come before the damage", mp_text_count(evidence->good_events).text);
    putchar('\n');
    if (evidence->damage_count > 1)
        print_line(stdout, "bad:", "%s in %s places",
                   mp_text_bytes(check->input->unreadable_bytes).text,
                   mp_text_count(evidence->damage_count).text);
}

/* How a process ended does not explain damaged bytes. */
static bool is_aside(const mp_checkup *check, const char *cause)
{
    const bool is_ending = strcmp(cause, "killed") == 0 || strcmp(cause, "stopped") == 0;
    return check->input->complete || strcmp(cause, "tail") == 0 ||
           (is_ending && check->verdict.status == MP_CORRUPT);
}

static void print_findings(const mp_checkup *check)
{
    for (size_t i = 0; i < check->finding_count; i++) {
        const mp_check_finding *found = &check->findings[i];
        const char *label = is_aside(check, found->cause) ? "note:"
                            : found->certain              ? "cause:"
                                                          : "maybe:";
        print_line(stdout, label, "%s", found->message);
        print_line(stdout, "", "-> %s", found->advice);
    }
    if (check->repair_helps || (check->healable && check->input->healed))
        print_line(stdout, "next:", "%s, run: mprepair %s -o fixed.bin",
                   check->healable ? "all damage heals, and a repair loses nothing; for that"
                                   : "to keep all that is good",
                   mp_command_word_of(check->name).text);
}

static void print_heap(const mp_checkup *check)
{
    const mp_heap_findings *heap = &check->heap;
    uint64_t total = 0;
    for (mp_heap_fault_kind kind = 0; kind < MP_HEAP_FAULT_KINDS; kind++)
        total += heap->unexpected[kind];
    if (total)
        print_line(stdout, "heap:",
                   "%s make%s no sense: a double free, an allocator that the profiler "
                   "cannot see, or its own fault",
                   mp_contents_events(total).text, total == 1 ? "s" : "");
    else
        print_line(stdout, "heap:", "its history makes sense");
    for (const mp_heap_fault *fault = heap->listed; fault < heap->listed + heap->listed_count;
         fault++)
        print_line(stdout, "", "%s at %s: 0x%" PRIx64 ", %s, thread %" PRIu32 ", stack %" PRIu32,
                   mp_heap_fault_name(fault->kind),
                   mp_contents_time(check->reader, fault->time).text, fault->address,
                   mp_contents_process(check->reader, fault->stream).text, fault->tid,
                   fault->stack);
    if (total > heap->listed_count)
        print_line(stdout, "", "and %s more", mp_text_count(total - heap->listed_count).text);
    for (mp_heap_fault_kind kind = 0; kind < MP_HEAP_FAULT_KINDS; kind++) {
        if (heap->expected[kind])
            print_line(stdout, "", "%s, %s time%s, is to be expected: %s", mp_heap_fault_name(kind),
                       mp_text_count(heap->expected[kind]).text,
                       mp_text_plural(heap->expected[kind]), heap->excuse[kind]);
    }
}

void print_text(const mp_checkup *check)
{
    mp_text_write(stdout, MP_TEXT_TERMINAL, check->name);
    fputs(": ", stdout);
    if (!check->input || mp_checkup_has(check, "empty")) {
        print_one_line(check);
        return;
    }
    print_verdict(check);
    print_healing(stdout, check->reader);
    /* What a running process has yet to write, or a dead one left in its tail, is not lost. */
    mp_contents shown = check->contents;
    bool pending = check->tail.state == TAIL_LIVE || check->tail.state == TAIL_ORPHANED;
    if (pending && shown.loss_count == 1 && shown.losses[0].kind == MP_GAP_CUT)
        shown.loss_count = 0;
    shown.misses_streams &= !pending;
    print_losses(stdout, check->reader, &shown);
    print_findings(check);
    if (check->depth.heap)
        print_heap(check);
}
