#include "lib/session/resident/pages.h"

#include "lib/base/memory.h"
#include "lib/base/os.h"

#include <errno.h>
#include <mp/format.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

/* The interface of Linux 6.7, which older headers lack. */
typedef struct {
    uint64_t size, flags, start, end, walk_end, results, result_count, most_pages;
    uint64_t inverted, required, any_of, reported;
} scan_request;

#define SCAN_PAGEMAP _IOWR('f', 16, scan_request)

enum {
    IS_UNPROTECTED = 1 << 1, /* by userfaultfd */
    IS_PRESENT = 1 << 3,
    IS_SWAPPED = 1 << 4,
    IS_ZERO = 1 << 5,
    IS_GUARD = 1 << 8
};
enum { RESULT_START, RESULT_END, RESULT_CATEGORIES, RESULT_WORDS };

/* MADV_GUARD_INSTALL came with Linux 6.13. IS_GUARD and GUARD_BIT came with 6.15. */
enum { ADVICE_INSTALL_GUARD = 102 };

/* States beside MP_PAGES_*, which are not recorded. */
enum {
    STATE_PROTECTED = MP_PAGES_SHARED + 1, /* swapped, or only marked by userfaultfd */
    STATE_GUARD,
    STATE_UNDECIDED /* shared by a fork, or the page of zeros */
};

/* The bits of a word of pagemap. */
enum { EXCLUSIVE_BIT = 56, PROTECTED_BIT, GUARD_BIT, FILE_BIT = 61, SWAPPED_BIT, PRESENT_BIT };

/* A call's time goes into present pages, and into page tables whose pages have been given back.
 * So both are limited, and the range widens only through what has shown nothing. */
enum { MOST_PAGES = 8192, FIRST_STRIDE_PAGES = 32768, MOST_DOUBLINGS = 2, MOST_RESULTS = 128 };

/* The words of this many pages cost less than one more call. */
enum { SHORT_GAP_PAGES = 128 };

static bool has_file(const mp_span *region)
{
    return region->kind == MP_REGION_FILE || region->kind == MP_REGION_SHARED;
}

static uint8_t state_of_swapped(bool is_guard, bool is_protected)
{
    return is_guard ? STATE_GUARD : is_protected ? STATE_PROTECTED : MP_PAGES_SWAPPED;
}

static uint8_t state_of(mp_page_walk *walk, const mp_span *region, uint64_t word)
{
    bool of_file = word >> FILE_BIT & 1;
    if (word >> SWAPPED_BIT & 1)
        return state_of_swapped(word >> GUARD_BIT & 1, word >> PROTECTED_BIT & 1);
    if (!(word >> PRESENT_BIT))
        return 0;
    if (word >> EXCLUSIVE_BIT & 1) {
        walk->own_anonymous += of_file ? 0 : walk->page_size;
        return MP_PAGES_RESIDENT;
    }
    if (!walk->plain_only)
        return MP_PAGES_SHARED;
    /* In anonymous memory, only the huge page of zeros passes for a file's. */
    if (of_file)
        return has_file(region) || region->kind == MP_REGION_PROFILER ? MP_PAGES_SHARED : 0;
    /* This is the page of zeros, unless a fork has shared it. The word does not tell. */
    walk->undecided += walk->forked ? walk->page_size : 0;
    return walk->forked ? STATE_UNDECIDED : 0;
}

static void add(mp_page_walk *walk, const mp_span *region, mp_span run)
{
    if (run.kind == STATE_GUARD || (run.kind == MP_PAGES_SWAPPED && walk->guards_look_swapped))
        mp_spans_add(walk->guards, run);
    if (run.kind == STATE_GUARD)
        return;
    if (region->kind == MP_REGION_PROFILER && run.kind && run.kind != MP_PAGES_SWAPPED)
        walk->profiler += run.end - run.start;
    mp_spans_add(walk->found, run);
}

static uint64_t read_words(mp_page_walk *walk, int fd, const mp_span *region, uint64_t at,
                           uint64_t end, uint64_t *words, size_t capacity)
{
    uint64_t page = walk->page_size;
    size_t count = (size_t)MP_LOWER((end - at) / page, capacity);
    size_t size = count * sizeof *words;
    if (!count || mp_os_read_at(fd, words, size, at / page * sizeof *words) != size)
        return 0;
    mp_span run = {.start = at, .end = at};
    for (size_t i = 0; i < count; i++, run.end += page) {
        uint8_t state = state_of(walk, region, words[i]);
        if (state == run.kind)
            continue;
        add(walk, region, run);
        run = (mp_span){.start = run.end, .end = run.end, .kind = state};
    }
    add(walk, region, run);
    return run.end;
}

/* PAGEMAP_SCAN does not tell whether others map a page, so where they may, pagemap is asked. */
static bool needs_words(const mp_page_walk *walk, const mp_span *region, const uint64_t *result)
{
    return (result[RESULT_CATEGORIES] & (IS_PRESENT | IS_ZERO)) == IS_PRESENT &&
           (walk->forked || has_file(region));
}

static void add_result(mp_page_walk *walk, const mp_span *region, const uint64_t *result)
{
    uint64_t categories = result[RESULT_CATEGORIES];
    uint8_t state = categories & IS_PRESENT
                        ? MP_PAGES_RESIDENT
                        : state_of_swapped(categories & IS_GUARD, !(categories & IS_UNPROTECTED));
    if (!(categories & IS_ZERO))
        add(walk, region,
            (mp_span){.start = result[RESULT_START], .end = result[RESULT_END], .kind = state});
}

/* The buffer begins with the results, and the rest is for words. */
static bool add_results(mp_page_walk *walk, int fd, const mp_span *region, size_t count,
                        uint64_t buffer[MP_PAGE_WORDS])
{
    const size_t used = (size_t)MOST_RESULTS * RESULT_WORDS;
    const uint64_t *last = buffer + count * RESULT_WORDS;
    for (const uint64_t *result = buffer; result < last;) {
        if (!needs_words(walk, region, result)) {
            add_result(walk, region, result);
            result += RESULT_WORDS;
            continue;
        }
        uint64_t at = result[RESULT_START], end = at;
        for (; result < last && needs_words(walk, region, result) &&
               result[RESULT_START] - end <= SHORT_GAP_PAGES * walk->page_size;
             result += RESULT_WORDS)
            end = result[RESULT_END];
        while (at && at < end)
            at = read_words(walk, fd, region, at, end, buffer + used, MP_PAGE_WORDS - used);
        if (!at)
            return false;
    }
    return true;
}

uint64_t mp_pages_step(mp_page_walk *walk, int fd, const mp_span *region, uint64_t at,
                       uint64_t buffer[MP_PAGE_WORDS])
{
    /* Most of a program's mappings are the small parts of its libraries. */
    if (walk->plain_only ||
        (region->kind == MP_REGION_FILE && region->end - at <= SHORT_GAP_PAGES * walk->page_size))
        return read_words(walk, fd, region, at, region->end, buffer, MP_PAGE_WORDS);
    if (at == region->start)
        walk->strides = 0;
    uint64_t stride = walk->page_size * FIRST_STRIDE_PAGES << walk->strides;
    scan_request request = {.size = sizeof request,
                            .start = at,
                            .end = MP_LOWER(region->end, at + stride),
                            .results = (uintptr_t)buffer,
                            .result_count = MOST_RESULTS,
                            .most_pages = MOST_PAGES,
                            .any_of = IS_PRESENT | IS_SWAPPED,
                            .reported = IS_UNPROTECTED | IS_PRESENT | IS_SWAPPED | IS_ZERO |
                                        (walk->no_guard_category ? 0 : IS_GUARD)};
    long count = syscall(SYS_ioctl, fd, SCAN_PAGEMAP, &request);
    if (count < 0 && errno == EINVAL && !walk->no_guard_category) {
        walk->no_guard_category = true;
        /* For no bytes, it only checks that it knows the advice. */
        walk->guards_look_swapped = syscall(SYS_madvise, NULL, 0L, ADVICE_INSTALL_GUARD) == 0;
        return at;
    }
    if (count < 0 || request.walk_end <= at) {
        walk->plain_only = count >= 0 || errno != EINTR;
        return at;
    }
    walk->strides = count ? 0 : MP_LOWER(walk->strides + 1, MOST_DOUBLINGS);
    return add_results(walk, fd, region, (size_t)count, buffer) ? request.walk_end : 0;
}

bool mp_pages_finish(mp_page_walk *walk, uint64_t anonymous_bytes, uint64_t swapped_bytes)
{
    /* Pages of zeros are not in the kernel's total. So the undecided pages are taken for shared if
     * that total has room for most of them. */
    bool are_real = walk->own_anonymous + walk->undecided / 2 <= anonymous_bytes;
    mp_spans_correct(walk->found, STATE_UNDECIDED, are_real ? MP_PAGES_SHARED : 0);
    /* The kernel also calls its markers swapped, and the pages that it is moving within RAM. */
    mp_spans_correct(walk->found, STATE_PROTECTED, swapped_bytes ? MP_PAGES_SWAPPED : 0);
    if (!swapped_bytes)
        mp_spans_correct(walk->found, MP_PAGES_SWAPPED,
                         walk->guards_look_swapped ? 0 : MP_PAGES_RESIDENT);
    else if (walk->guards_look_swapped)
        mp_spans_empty(walk->guards);
    return mp_spans_finish(walk->found) && mp_spans_finish(walk->guards);
}
