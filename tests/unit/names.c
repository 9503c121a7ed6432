/* Named stacks and embedding, on captures in memory whose native frames lie in this program. */
#include "lib/symbols/names.h"

#include "lib/symbols/embed.h"
#include "lib/symbols/store.h"
#include "libfmt/continue.h"
#include "tests/support/suite.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OK(call) ck_assert_int_eq(call, MP_OK)
#define SELF "/proc/self/exe"

enum { OWN = 1, LOOP, PYTHON, NEXT_LINE };
/* Stacks, each inside the one before: OWN, LOOP, PYTHON, LOOP, OWN. The last is NEXT_LINE alone. */
enum { WHOLE = 5, OTHER_LINE };

typedef struct {
    char bytes[16384];
    size_t size;
} capture;

static int append(void *context, const void *data, size_t size)
{
    capture *file = context;
    ck_assert_uint_le(size, sizeof file->bytes - file->size);
    memcpy(file->bytes + file->size, data, size);
    file->size += size;
    return 0;
}

static int read_at(void *context, void *buffer, size_t size, uint64_t offset)
{
    memcpy(buffer, ((capture *)context)->bytes + offset, size);
    return 0;
}

static int take_first_bias(struct dl_phdr_info *info, size_t size, void *bias)
{
    (void)size;
    *(uint64_t *)bias = info->dlpi_addr;
    return 1;
}

static mp_module this_program(void)
{
    mp_module module = {.path = SELF};
    dl_iterate_phdr(take_first_bias, &module.bias);
    elf_version(EV_CURRENT);
    int fd = open(SELF, O_RDONLY);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
    if (size > 0)
        memcpy(module.build_id, id, module.build_id_size = (uint8_t)size);
    elf_end(elf);
    close(fd);
    return module;
}

/* `shift` moves every id and the load address, as another run would. */
static void write_capture(capture *file, uint32_t shift)
{
    mp_module module = this_program();
    const mp_frame frames[] = {
        [OWN] = {MP_FRAME_NATIVE, 1, (uintptr_t)this_program - module.bias},
        [LOOP] = {MP_FRAME_INTERPRETER, 0, 0x10},
        [PYTHON] = {MP_FRAME_PYTHON, .function = 1, .file = 2, .line = 7},
        [NEXT_LINE] = {MP_FRAME_PYTHON, .function = 1, .file = 2, .line = 8},
    };
    const uint32_t calls[] = {0, OWN, LOOP, PYTHON, LOOP, OWN};
    module.bias += shift;
    mp_writer *writer;
    OK(mp_writer_new(NULL, &(mp_sink){append, file}, &writer));
    OK(mp_writer_begin_stream(writer, &(mp_stream_header){.id = 1 + shift}));
    OK(mp_writer_string(writer, 1, "load"));
    OK(mp_writer_string(writer, 2, "shop.py"));
    OK(mp_writer_module(writer, 1, &module));
    for (uint32_t id = OWN; id <= NEXT_LINE; id++)
        OK(mp_writer_frame(writer, shift + id, &frames[id]));
    for (uint32_t id = 1; id <= WHOLE; id++)
        OK(mp_writer_stack(writer, shift + id, id > 1 ? shift + id - 1 : 0, shift + calls[id]));
    OK(mp_writer_stack(writer, shift + OTHER_LINE, 0, shift + NEXT_LINE));
    OK(mp_writer_end_stream(writer, &(mp_ending){MP_END_EXIT, 0, 0}));
    OK(mp_writer_finish(writer));
    mp_writer_free(writer);
}

static mp_reader *read_capture(capture *file)
{
    mp_reader *reader;
    OK(mp_reader_new(NULL, &reader));
    OK(mp_reader_add_source(reader, &(mp_source){read_at, file, file->size}, "capture"));
    OK(mp_reader_start(reader));
    return reader;
}

static mp_reader *fresh_reader(capture *file, uint32_t shift)
{
    file->size = 0;
    write_capture(file, shift);
    return read_capture(file);
}

static uint32_t resolve(mp_names *names, mp_reader *reader, uint32_t stack)
{
    uint32_t named;
    OK(mp_names_resolve(names, reader, 0, stack, &named));
    return named;
}

static const char *spell(mp_names *names, uint32_t named)
{
    static char text[256];
    char *end = text;
    for (; named; named = mp_names_stack(names, named)->parent)
        end +=
            sprintf(end, "%s ", mp_names_frame(names, mp_names_stack(names, named)->frame)->label);
    *end = '\0';
    return text;
}

START_TEST(interpreter_frames_fold_only_beside_python_in_any_order_of_asking)
{
    capture file;
    mp_reader *reader = fresh_reader(&file, 0);
    const char *expected[] = {"",
                              "this_program ",
                              "0x10 this_program ",
                              "load this_program ",
                              "load this_program ",
                              "this_program load this_program "};
    for (uint32_t first = 1; first <= WHOLE; first++) {
        mp_names *names;
        OK(mp_names_new(NULL, &names));
        resolve(names, reader, first);
        for (uint32_t stack = WHOLE; stack > 0; stack--)
            ck_assert_str_eq(spell(names, resolve(names, reader, stack)), expected[stack]);
        mp_names_free(names);
    }
    mp_names *names;
    OK(mp_names_new(&(mp_names_options){.keep_interpreter = true}, &names));
    ck_assert_str_eq(spell(names, resolve(names, reader, WHOLE)),
                     "this_program 0x10 load 0x10 this_program ");
    mp_names_free(names);
    mp_reader_free(reader);
}
END_TEST

START_TEST(a_walk_and_a_headline_agree_with_the_whole_named_stack)
{
    capture file;
    mp_reader *reader = fresh_reader(&file, 0);
    mp_names *whole, *brief, *sites;
    OK(mp_names_new(NULL, &whole));
    OK(mp_names_new(&(mp_names_options){.headlines_only = true}, &brief));
    OK(mp_names_new(&(mp_names_options){.sites_only = true}, &sites));
    for (uint32_t stack = 1; stack <= WHOLE; stack++) {
        const uint32_t *frames;
        size_t count;
        uint32_t stacks_before = mp_names_stack_count(whole);
        OK(mp_names_walk(whole, reader, 0, stack, &frames, &count));
        ck_assert_uint_eq(mp_names_stack_count(whole), stacks_before);

        const mp_named_stack *named = mp_names_stack(whole, resolve(whole, reader, stack));
        ck_assert_uint_eq(count, named->depth);
        for (const mp_named_stack *at = named; at->depth; at = mp_names_stack(whole, at->parent))
            ck_assert_uint_eq(frames[at->depth - 1], at->frame);

        const mp_named_stack *headline = mp_names_stack(brief, resolve(brief, reader, stack));
        ck_assert_uint_eq(headline->depth, 1);
        ck_assert_int_eq(headline->has_python, named->has_python);
        ck_assert_str_eq(mp_names_frame(brief, headline->frame)->label,
                         mp_names_frame(whole, named->headline)->label);

        const mp_named_stack *site = mp_names_stack(sites, resolve(sites, reader, stack));
        ck_assert_uint_eq(site->depth, 1);
        ck_assert_str_eq(mp_names_frame(sites, site->site)->label,
                         mp_names_frame(whole, named->site)->label);
    }
    mp_names_free(sites);
    mp_names_free(whole);
    mp_names_free(brief);
    mp_reader_free(reader);
}
END_TEST

START_TEST(ids_are_equal_across_runs_and_outlive_their_reader)
{
    capture one, two;
    mp_reader *first = fresh_reader(&one, 0), *second = fresh_reader(&two, 4096);
    mp_names *names;
    OK(mp_names_new(NULL, &names));
    uint32_t named = resolve(names, first, WHOLE);
    mp_names_release(names, first, SIZE_MAX);
    mp_reader_free(first);
    ck_assert_uint_eq(resolve(names, second, 4096 + WHOLE), named);

    uint32_t other = resolve(names, second, 4096 + OTHER_LINE);
    const mp_named_frame *line7 = mp_names_frame(names, mp_names_stack(names, named)->site);
    const mp_named_frame *line8 = mp_names_frame(names, mp_names_stack(names, other)->site);
    ck_assert_uint_eq(line7->line, 7);
    ck_assert_uint_eq(line7->same_function, line8->same_function);
    ck_assert_uint_ne(line7->same_line, line8->same_line);
    mp_names_free(names);
    mp_reader_free(second);
}
END_TEST

static mp_status embed(capture *file, const mp_resolver_options *options)
{
    mp_reader *reader = read_capture(file);
    mp_writer *writer;
    mp_resolver *resolver;
    OK(mp_writer_continue(NULL, &(mp_source){read_at, file, file->size}, &(mp_sink){append, file},
                          &writer));
    mp_status status = mp_resolver_new(options, &resolver);
    if (status == MP_OK)
        status = mp_embed_symbols(resolver, reader, writer);
    OK(mp_writer_finish(writer));
    mp_resolver_free(resolver);
    mp_writer_free(writer);
    mp_reader_free(reader);
    return status;
}

static size_t count_text(const capture *file, const char *text)
{
    size_t count = 0;
    for (size_t at = 0; at + strlen(text) <= file->size; at++)
        count += memcmp(file->bytes + at, text, strlen(text)) == 0;
    return count;
}

START_TEST(embedding_twice_stores_a_name_once)
{
    capture file = {0};
    write_capture(&file, 0);
    ck_assert_uint_eq(count_text(&file, "this_program"), 0);
    OK(embed(&file, NULL));
    OK(embed(&file, NULL));
    ck_assert_uint_eq(count_text(&file, "this_program"), 1);
}
END_TEST

START_TEST(scanning_and_searching_ranges_agree)
{
    mp_store store = {0};
    mp_owned_ranges ranges = {0};
    for (uint64_t i = 0; i < 60; i++)
        mp_store_add_range(&store, &ranges, 10 + i * 37 % 23 * 9, 10 + i * 37 % 23 * 9 + i % 14, i);
    uint64_t owners[256];
    for (uint64_t address = 0; address < 256; address++) {
        const mp_owned_range *range = mp_store_scan_ranges(&ranges, address);
        owners[address] = range ? range->owner : UINT64_MAX;
    }
    ck_assert_uint_eq(owners[10], 23);
    mp_store_sort_ranges(&ranges);
    for (uint64_t address = 0; address < 256; address++) {
        const mp_owned_range *range = mp_store_find_range(&ranges, address);
        ck_assert_uint_eq(range ? range->owner : UINT64_MAX, owners[address]);
    }
    MP_CLEAR(&store.allocator, ranges);
}
END_TEST

typedef struct {
    long until_failure, live;
} failing_heap;

static void *resize_or_fail(void *context, void *block, size_t size)
{
    failing_heap *heap = context;
    if (!size) {
        heap->live -= block != NULL;
        free(block);
        return NULL;
    }
    if (heap->until_failure-- == 0)
        return NULL;
    heap->live += !block;
    return realloc(block, size);
}

static mp_status name_whole_stack(capture *file, const mp_resolver_options *options)
{
    mp_reader *reader = read_capture(file);
    mp_names *names;
    uint32_t named;
    mp_status status = mp_names_new(&(mp_names_options){.resolver = *options}, &names);
    if (status == MP_OK && (status = mp_names_resolve(names, reader, 0, WHOLE, &named)) == MP_OK)
        ck_assert_str_eq(spell(names, named), "this_program load this_program ");
    mp_names_free(names);
    mp_reader_free(reader);
    return status;
}

static void fail_each_allocation(mp_status (*work)(capture *, const mp_resolver_options *))
{
    for (long n = 0;; n++) {
        capture file = {0};
        write_capture(&file, 0);
        failing_heap heap = {n, 0};
        mp_status status =
            work(&file, &(mp_resolver_options){.allocator = {resize_or_fail, &heap}});
        ck_assert_int_eq(heap.live, 0);
        ck_assert_int_eq(status, heap.until_failure < 0 ? MP_NOMEM : MP_OK);
        if (status == MP_OK) {
            ck_assert_int_gt(n, 10);
            return;
        }
    }
}

START_TEST(every_failed_allocation_is_a_clean_error)
{
    fail_each_allocation(name_whole_stack);
    fail_each_allocation(embed);
}
END_TEST

SUITE("names", interpreter_frames_fold_only_beside_python_in_any_order_of_asking,
      a_walk_and_a_headline_agree_with_the_whole_named_stack,
      ids_are_equal_across_runs_and_outlive_their_reader, embedding_twice_stores_a_name_once,
      scanning_and_searching_ranges_agree, every_failed_allocation_is_a_clean_error)
