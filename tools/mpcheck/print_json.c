/* The verdict for scripts: one JSON object on one line. docs/checking.md lists the keys. */
#include "lib/base/text.h"
#include "tools/mpcheck/verdict.h"

#include <inttypes.h>
#include <string.h>

static const char *const fault_keys[MP_HEAP_FAULT_KINDS] = {
    [MP_HEAP_LIVE_TWICE] = "live_twice",
    [MP_HEAP_FREE_OF_NOTHING] = "free_of_nothing",
    [MP_HEAP_UNDEFINED_STACK] = "undefined_stack"};

static void print_string(const char *before, const char *text)
{
    fputs(before, stdout);
    mp_text_write(stdout, MP_TEXT_JSON, text);
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void print_amounts(const mp_checkup *check)
{
    const mp_input_report *input = check->input ? check->input : &(mp_input_report){0};
    const mp_contents *found = check->input ? &check->contents : &(mp_contents){0};
    char seconds[MP_TIME_TEXT_SIZE];
    mp_time_seconds(seconds, found->nanoseconds, 0, 3);
    printf(",\"complete\":%s,\"size\":%" PRIu64 ",\"unreadable_bytes\":%" PRIu64
           ",\"streams\":%" PRIu32 ",\"events\":%" PRIu64 ",\"lost_events\":%" PRIu64
           ",\"seconds\":%s",
           truth(input->complete), input->size, input->unreadable_bytes, input->streams,
           found->events, found->lost_events, seconds);
}

static void print_fault_counts(const char *before, const uint64_t counts[MP_HEAP_FAULT_KINDS])
{
    fputs(before, stdout);
    for (int kind = 0; kind < MP_HEAP_FAULT_KINDS; kind++)
        printf("%c\"%s\":%" PRIu64, kind ? ',' : '{', fault_keys[kind], counts[kind]);
    putchar('}');
}

void print_json(const mp_checkup *check)
{
    print_string("{\"file\":", strcmp(check->name, STANDARD_INPUT_NAME) ? check->name : "-");
    print_string(",\"verdict\":", mp_status_name(check->verdict.status));
    if (check->verdict.rule)
        printf(",\"rule\":\"%s\",\"offset\":%" PRIu64, check->verdict.rule, check->verdict.offset);
    else
        fputs(",\"rule\":null,\"offset\":null", stdout);
    print_amounts(check);
    printf(",\"healable\":%s,\"findings\":[", truth(check->input && check->healable));
    for (size_t i = 0; i < check->finding_count; i++) {
        const mp_check_finding *found = &check->findings[i];
        printf("%s{\"cause\":\"%s\",\"certain\":%s", i ? "," : "", found->cause,
               truth(found->certain));
        print_string(",\"message\":", found->message);
        print_string(",\"advice\":", found->advice);
        putchar('}');
    }
    putchar(']');
    if (check->depth.heap && check->input) {
        print_fault_counts(",\"heap\":{\"unexpected\":", check->heap.unexpected);
        print_fault_counts(",\"expected\":", check->heap.expected);
        putchar('}');
    }
    puts("}");
}
