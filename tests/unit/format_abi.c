/* The binary interface of libmpfmt.so.0. Programs that were built against it depend on every number
 * here, so add to this file and change nothing. */
#include "tests/support/blob.h"
#include "tests/support/suite.h"

#include <mp/writer.h>
#include <stdio.h>

#define SIZE(type, size) ck_assert_uint_eq(sizeof(type), size)
#define AT(member, offset) REQUIRE(offsetof(subject, member) == (offset))
#define LAYOUT(type, ...)     \
    do {                      \
        typedef type subject; \
        __VA_ARGS__;          \
    } while (0)

#define LIST(...) (const int[]){__VA_ARGS__}, LENGTH(((const int[]){__VA_ARGS__}))
#define COUNTS_FROM(first, ...) expect_counting(first, LIST(__VA_ARGS__))
#define DOUBLES(...) expect_bits(LIST(__VA_ARGS__))

static void expect_counting(int first, const int *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ck_assert_int_eq(values[i], first + (int)i);
}

static void expect_bits(const int *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ck_assert_int_eq(values[i], 1 << i);
}

static bool has_narrow_pointers(void)
{
    if (sizeof(void *) < 8)
        puts("skipped: sizes and offsets, which are those of 64-bit processors");
    return sizeof(void *) < 8;
}

START_TEST(structs_that_callers_make_keep_their_size)
{
    if (has_narrow_pointers())
        return;
    SIZE(mp_error, 24);
    SIZE(mp_allocator, 16);
    SIZE(mp_source, 24);
    SIZE(mp_sink, 16);
    SIZE(mp_event, 56);
    SIZE(mp_frame, 32);
    SIZE(mp_module, 88);
    SIZE(mp_symbol, 24);
    SIZE(mp_stream_header, 184);
    SIZE(mp_ending, 16);
    SIZE(mp_reader_options, 72);
    SIZE(mp_batch, 24);
    SIZE(mp_writer_options, 72);
    SIZE(mp_location, 24);
}
END_TEST

START_TEST(members_keep_their_places)
{
    if (has_narrow_pointers())
        return;
    LAYOUT(mp_error, AT(status, 0), AT(sys_errno, 4), AT(offset, 8), AT(rule, 16));
    LAYOUT(mp_allocator, AT(resize, 0), AT(context, 8));
    LAYOUT(mp_source, AT(read, 0), AT(context, 8), AT(size, 16));
    LAYOUT(mp_sink, AT(write, 0), AT(context, 8));
    LAYOUT(mp_event, AT(time, 0), AT(address, 8), AT(size, 16), AT(weight, 24), AT(value, 32),
           AT(tid, 40), AT(stack, 44), AT(text, 48), AT(type, 52), AT(kind, 53));
    LAYOUT(mp_frame, AT(kind, 0), AT(module, 4), AT(address, 8), AT(function, 16), AT(file, 20),
           AT(line, 24));
    LAYOUT(mp_module, AT(path, 0), AT(bias, 8), AT(build_id, 16), AT(build_id_size, 80));
    LAYOUT(mp_symbol, AT(function, 0), AT(file, 8), AT(line, 16));
    LAYOUT(mp_stream_header, AT(id, 0), AT(start, 8), AT(origin, 16), AT(monotonic_origin, 24),
           AT(tick, 32), AT(pid, 40), AT(parent_pid, 44), AT(host, 48), AT(boot_id, 56),
           AT(executable, 64), AT(source, 72), AT(arguments, 80), AT(argument_count, 88),
           AT(link, 96), AT(linked_stream, 104), AT(fork_token, 112), AT(flags, 120),
           AT(page_size, 124), AT(sample_interval, 128), AT(minimum_lifetime, 136),
           AT(rank_plus_one, 144));
    LAYOUT(mp_ending, AT(reason, 0), AT(code, 4), AT(time, 8));
    LAYOUT(mp_reader_options, AT(allocator, 0), AT(use_index, 16), AT(progress, 24),
           AT(progress_context, 32));
    LAYOUT(mp_input_report, AT(name, 0), AT(verdict, 8), AT(size, 32), AT(unreadable_bytes, 40),
           AT(records, 48), AT(events, 56), AT(first_time, 64), AT(last_time, 72), AT(streams, 80),
           AT(complete, 84));
    LAYOUT(mp_stream, AT(header, 0), AT(has_header, 184), AT(first_time, 192), AT(ending, 200),
           AT(events, 216), AT(gaps, 224), AT(lost_events, 232), AT(folded, 240), AT(input, 248));
    LAYOUT(mp_batch, AT(stream, 0), AT(events, 8), AT(count, 16));
    LAYOUT(mp_writer_options, AT(allocator, 0), AT(codec, 16), AT(writer, 24),
           AT(record_events, 32), AT(index_records, 36));
    LAYOUT(mp_location, AT(address, 0), AT(symbols, 8), AT(count, 16));
}
END_TEST

START_TEST(enumerators_keep_their_values)
{
    COUNTS_FROM(0, MP_OK, MP_END, MP_TRUNCATED, MP_CORRUPT, MP_UNSUPPORTED, MP_NOT_CAPTURE,
                MP_LIMIT, MP_IO, MP_NOMEM, MP_MISUSE);
    COUNTS_FROM(0, MP_CODEC_DEFAULT, MP_CODEC_NONE, MP_CODEC_LZ4, MP_CODEC_ZLIB);
    COUNTS_FROM(1, MP_EVENT_ALLOC, MP_EVENT_FREE, MP_EVENT_MAP, MP_EVENT_UNMAP, MP_EVENT_FAILED,
                MP_EVENT_GAP, MP_EVENT_FORK, MP_EVENT_EXEC, MP_EVENT_EXEC_FAILED, MP_EVENT_THREAD,
                MP_EVENT_MODULE, MP_EVENT_GAUGE, MP_EVENT_MARK, MP_EVENT_NOTE, MP_EVENT_HELD,
                MP_EVENT_HELD_MAP, MP_EVENT_CULLED, MP_EVENT_SCAN, MP_EVENT_REGION, MP_EVENT_PAGES);
    COUNTS_FROM(254, MP_EVENT_START, MP_EVENT_END);
    COUNTS_FROM(1, MP_CALL_MALLOC, MP_CALL_CALLOC, MP_CALL_REALLOC, MP_CALL_REALLOCARRAY,
                MP_CALL_POSIX_MEMALIGN, MP_CALL_ALIGNED_ALLOC, MP_CALL_MEMALIGN, MP_CALL_VALLOC,
                MP_CALL_PVALLOC, MP_CALL_FREE, MP_CALL_FREE_SIZED, MP_CALL_FREE_ALIGNED_SIZED,
                MP_CALL_NEW, MP_CALL_NEW_ARRAY, MP_CALL_DELETE, MP_CALL_DELETE_ARRAY, MP_CALL_MMAP,
                MP_CALL_MUNMAP, MP_CALL_MREMAP, MP_CALL_PY_MALLOC, MP_CALL_PY_CALLOC,
                MP_CALL_PY_REALLOC, MP_CALL_PY_FREE, MP_CALL_POOL_ALLOC, MP_CALL_POOL_FREE,
                MP_CALL_MALLOCX, MP_CALL_RALLOCX, MP_CALL_XALLOCX, MP_CALL_DALLOCX,
                MP_CALL_SDALLOCX);
    COUNTS_FROM(1, MP_GAP_DAMAGE, MP_GAP_CUT, MP_GAP_DROPPED, MP_GAP_TAIL);
    COUNTS_FROM(1, MP_THREAD_START, MP_THREAD_NAME, MP_THREAD_END);
    COUNTS_FROM(1, MP_MODULE_LOAD, MP_MODULE_UNLOAD);
    COUNTS_FROM(1, MP_GAUGE_RSS, MP_GAUGE_RSS_ANON, MP_GAUGE_RSS_FILE, MP_GAUGE_RSS_SHMEM,
                MP_GAUGE_SWAP, MP_GAUGE_RSS_PEAK, MP_GAUGE_PSS, MP_GAUGE_PROFILER, MP_GAUGE_WAITS,
                MP_GAUGE_WAIT_NS, MP_GAUGE_LONGEST_WAIT_NS, MP_GAUGE_HUGETLB);
    COUNTS_FROM(1, MP_SCAN_BEGIN, MP_SCAN_END, MP_SCAN_RESTART);
    COUNTS_FROM(1, MP_REGION_ANONYMOUS, MP_REGION_HEAP, MP_REGION_STACK, MP_REGION_FILE,
                MP_REGION_SHARED, MP_REGION_PROFILER);
    COUNTS_FROM(1, MP_PAGES_ABSENT, MP_PAGES_RESIDENT, MP_PAGES_SWAPPED, MP_PAGES_SHARED);
    COUNTS_FROM(1, MP_MAP_FILE, MP_MAP_SHARED);
    COUNTS_FROM(0, MP_FRAME_UNKNOWN, MP_FRAME_NATIVE, MP_FRAME_INTERPRETER, MP_FRAME_PYTHON,
                MP_FRAME_NAMED, MP_FRAME_CUT);
    COUNTS_FROM(0, MP_LINK_NONE, MP_LINK_FORK, MP_LINK_EXEC, MP_LINK_ROTATION, MP_LINK_WINDOW);
    DOUBLES(MP_STREAM_NATIVE_STACKS, MP_STREAM_PYTHON_STACKS, MP_STREAM_PYTHON_OBJECTS,
            MP_STREAM_LATE_START, MP_STREAM_EXCERPT, MP_STREAM_REDACTED,
            MP_STREAM_MADE_UP_ADDRESSES, MP_STREAM_UNKNOWN_THREADS, MP_STREAM_COARSE_TIME,
            MP_STREAM_NO_INTERPRETER_FRAMES);
    COUNTS_FROM(0, MP_END_UNKNOWN, MP_END_EXIT, MP_END_SIGNAL, MP_END_EXEC, MP_END_STOP,
                MP_END_ROTATION, MP_END_SIZE_CAP, MP_END_WRITE_ERROR);
    COUNTS_FROM(255, MP_END_CUT);
}
END_TEST

SUITE("format abi", structs_that_callers_make_keep_their_size, members_keep_their_places,
      enumerators_keep_their_values)
