/* Before version 0.189, and wherever it was built without zstd, libdw leaves out a section that
 * zstd packed and says nothing. It reads only whole ELF files, so it is given a new one in memory,
 * with just the sections that names come from. Like libdw's own, that memory is the C library's. */
#include "lib/symbols/sections.h"

#include <gelf.h>
#include <lzma.h>
#include <stdio.h>
#include <stdlib.h>
#include <zstd.h>

enum { COMPRESSED_WITH_ZSTD = 2, LONGEST_NAME = 24 };

static const char *const needed[] = {"info",     "types", "abbrev", "str",      "str_offsets",
                                     "line_str", "line",  "addr",   "rnglists", "ranges"};
enum { NEEDED = sizeof needed / sizeof *needed };

static const char too_large[] = "it is too large to unpack";

Elf_Scn *mp_next_section(Elf *elf, Elf_Scn *section, unsigned type)
{
    GElf_Shdr header;
    while (elf && (section = elf_nextscn(elf, section)))
        if (gelf_getshdr(section, &header) && header.sh_type == type)
            return section;
    return NULL;
}

static const char *section_name(Elf *elf, Elf_Scn *section)
{
    size_t names;
    GElf_Shdr header;
    const char *name = elf_getshdrstrndx(elf, &names) == 0 && gelf_getshdr(section, &header)
                           ? elf_strptr(elf, names, header.sh_name)
                           : NULL;
    return name ? name : "";
}

static bool has_old_compression(const char *name)
{
    return strncmp(name, ".zdebug", strlen(".zdebug")) == 0;
}

static Elf_Scn *next_named(Elf *elf, Elf_Scn *section, const char *wanted)
{
    while ((section = mp_next_section(elf, section, SHT_PROGBITS))) {
        const char *name = section_name(elf, section);
        if (has_old_compression(name) ? strcmp(name + 2, wanted + 1) == 0 : !strcmp(name, wanted))
            return section;
    }
    return NULL;
}

bool mp_has_dwarf(Elf *elf)
{
    return next_named(elf, NULL, ".debug_info") || next_named(elf, NULL, ".debug_str");
}

/* 0 if it is not compressed. */
static unsigned compression_of(Elf_Scn *section, GElf_Chdr *packing)
{
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_COMPRESSED))
        return 0;
    return gelf_getchdr(section, packing) ? packing->ch_type : UINT32_MAX;
}

/* What zlib packed, libelf unpacks in place. Bad if the section stays packed. */
static mp_cursor plain_bytes(Elf *elf, Elf_Scn *section)
{
    if (has_old_compression(section_name(elf, section)))
        elf_compress_gnu(section, 0, 0);
    if (compression_of(section, &(GElf_Chdr){0}) && elf_compress(section, 0, 0) < 0)
        return (mp_cursor){.bad = true};
    Elf_Data *data = elf_getdata(section, NULL);
    return data && data->d_buf ? mp_cursor_over(data->d_buf, data->d_size) : (mp_cursor){0};
}

mp_cursor mp_section_bytes(Elf *elf, const char *name)
{
    Elf_Scn *section = next_named(elf, NULL, name);
    return section ? plain_bytes(elf, section) : (mp_cursor){0};
}

void mp_elf_image_free(mp_elf_image *image)
{
    elf_end(image->elf);
    free(image->bytes);
    *image = (mp_elf_image){0};
}

/* Gives the new bytes at its end, or NULL. */
static uint8_t *extend(mp_elf_image *image, uint64_t size)
{
    uint8_t *bytes = size < PTRDIFF_MAX - image->size
                         ? realloc(image->bytes, image->size + (size_t)size + 1)
                         : NULL;
    if (!bytes)
        return NULL;
    image->bytes = bytes;
    image->size += (size_t)size;
    return bytes + image->size - size;
}

const char *mp_open_mini_debug_info(Elf *elf, mp_elf_image *image)
{
    enum { MOST_BYTES = 1 << 30 };
    mp_cursor packed = mp_section_bytes(elf, ".gnu_debugdata");
    if (!mp_left(&packed))
        return NULL;
    lzma_stream stream = {.next_in = packed.next, .avail_in = mp_left(&packed)};
    lzma_ret result = lzma_stream_decoder(&stream, MOST_BYTES, 0);
    while (result == LZMA_OK) {
        stream.avail_out = image->size + mp_left(&packed);
        stream.next_out = image->size < MOST_BYTES ? extend(image, stream.avail_out) : NULL;
        result = stream.next_out ? lzma_code(&stream, LZMA_FINISH) : LZMA_MEM_ERROR;
        if (result == LZMA_OK && stream.avail_out)
            result = LZMA_BUF_ERROR;
    }
    if (result == LZMA_STREAM_END)
        image->elf = elf_memory((char *)image->bytes, (size_t)stream.total_out);
    lzma_end(&stream);
    if (result == LZMA_MEM_ERROR || result == LZMA_MEMLIMIT_ERROR)
        return too_large;
    return mp_next_section(image->elf, NULL, SHT_SYMTAB) ? NULL : "it is damaged";
}

static const char *append_section(mp_elf_image *image, Elf *elf, Elf_Scn *section)
{
    GElf_Chdr packing;
    unsigned compression = compression_of(section, &packing);
    if (compression > COMPRESSED_WITH_ZSTD)
        return "a section has an unknown compression";
    if (compression != COMPRESSED_WITH_ZSTD) {
        mp_cursor bytes = plain_bytes(elf, section);
        uint8_t *out = extend(image, mp_left(&bytes));
        if (out && mp_left(&bytes))
            memcpy(out, bytes.next, mp_left(&bytes));
        return bytes.bad ? "a zlib section is damaged" : out ? NULL : too_large;
    }
    Elf_Data *data = elf_rawdata(section, NULL);
    size_t skip = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT), size = (size_t)packing.ch_size;
    uint8_t *out = extend(image, packing.ch_size);
    if (!out)
        return too_large;
    bool whole =
        data && data->d_size >= skip &&
        ZSTD_decompress(out, size, (const char *)data->d_buf + skip, data->d_size - skip) == size;
    return whole ? NULL : "a zstd section is damaged";
}

/* The start of an image. Section 0 is empty, as ELF demands, and the last one holds the names. */
typedef struct {
    Elf64_Ehdr file;
    Elf64_Shdr sections[NEEDED + 2];
    char names[NEEDED + 1][LONGEST_NAME];
} image_front;

static void finish_image(mp_elf_image *image, image_front *front, const GElf_Ehdr *original)
{
    front->file = (Elf64_Ehdr){.e_type = ET_DYN,
                               .e_machine = original->e_machine,
                               .e_version = EV_CURRENT,
                               .e_shoff = offsetof(image_front, sections),
                               .e_ehsize = sizeof front->file,
                               .e_shentsize = sizeof *front->sections,
                               .e_shnum = NEEDED + 2,
                               .e_shstrndx = NEEDED + 1};
    memcpy(front->file.e_ident, original->e_ident, EI_NIDENT);
    front->file.e_ident[EI_CLASS] = ELFCLASS64;
    front->sections[NEEDED + 1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                               .sh_offset = offsetof(image_front, names),
                                               .sh_size = sizeof front->names};
    Elf_Data parts[] = {{&front->file, ELF_T_EHDR, EV_CURRENT, sizeof front->file, 0, 0},
                        {front->sections, ELF_T_SHDR, EV_CURRENT, sizeof front->sections, 0, 0}};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        elf64_xlatetof(&parts[i], &parts[i], original->e_ident[EI_DATA]);
    memcpy(image->bytes, front, sizeof *front);
    image->elf = elf_memory((char *)image->bytes, image->size);
}

static const char *build_image(mp_elf_image *image, Elf *elf, bool split)
{
    image_front front = {0};
    GElf_Ehdr original;
    if (!gelf_getehdr(elf, &original) || !extend(image, sizeof front))
        return too_large;
    for (unsigned i = 1; i <= NEEDED; i++) {
        char *name = front.names[i];
        snprintf(name, LONGEST_NAME, ".debug_%s%s", needed[i - 1], split ? ".dwo" : "");
        size_t start = image->size;
        /* A .dwo file has a section for each of its type units. */
        for (Elf_Scn *section = NULL; (section = next_named(elf, section, name));) {
            const char *cause = append_section(image, elf, section);
            if (cause)
                return cause;
        }
        /* dwz may make a file of strings alone, which libdw takes only if it seems to have lines.
         */
        if (image->size == start && strcmp(name, ".debug_line") == 0)
            start = 0;
        front.sections[i] = (Elf64_Shdr){.sh_name = i * LONGEST_NAME,
                                         .sh_type = SHT_PROGBITS,
                                         .sh_offset = start,
                                         .sh_size = start ? image->size - start : 1};
    }
    finish_image(image, &front, &original);
    return NULL;
}

static bool libdw_reads(Elf *elf)
{
    for (Elf_Scn *section = NULL; (section = mp_next_section(elf, section, SHT_PROGBITS));)
        if (compression_of(section, &(GElf_Chdr){0}) > ELFCOMPRESS_ZLIB)
            return false;
    return next_named(elf, NULL, ".debug_info");
}

const char *mp_dwarf_file_open(mp_dwarf_file *file, Elf *elf, bool split)
{
    if (split || !libdw_reads(elf)) {
        const char *cause = build_image(&file->image, elf, split);
        if (cause)
            return cause;
        elf = file->image.elf;
    }
    file->dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    return file->dwarf ? NULL : elf ? dwarf_errmsg(-1) : too_large;
}

void mp_dwarf_file_close(mp_dwarf_file *file)
{
    dwarf_end(file->dwarf);
    file->dwarf = NULL;
    mp_elf_image_free(&file->image);
}
