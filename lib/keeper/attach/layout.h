/* The objects that another process has loaded, and their exports, read from its memory. The files
 * may have been replaced since, or lie under another root. The process is not stopped. */
#ifndef MP_KEEPER_ATTACH_LAYOUT_H
#define MP_KEEPER_ATTACH_LAYOUT_H

#include "lib/base/vector.h"
#include "lib/keeper/running/remote.h"

typedef enum {
    MP_CODE_UNEXAMINED,
    MP_CODE_PROGRAM, /* or any library that is none of the below */
    MP_CODE_PROGRAM_WITH_MALLOC,
    MP_CODE_C_LIBRARY,
    MP_CODE_LOADER,
    MP_CODE_ALLOCATOR,
    MP_CODE_HOOKS
} mp_code_role;

typedef struct {
    uint64_t start, end, first_end; /* of all its mappings, and of the first */
    char *path;
    bool has_code;
    mp_code_role role;
} mp_mapped_object;

typedef struct {
    mp_remote remote; /* its pid is that of a thread that lives */
    MP_VECTOR(mp_mapped_object) objects;
    uint64_t stack_start, stack_end; /* of the main thread */
    uint64_t vdso_start, vdso_end;
    /* NULL where there is none. */
    mp_mapped_object *program, *loader, *c_library, *hooks;
    bool is_musl;
    uint64_t random_address, random; /* of the bytes that the kernel gives each program */
} mp_layout;

/* Returns 0 or an errno, which is ENOEXEC for a program of another word size. */
int mp_layout_read(mp_layout *layout, uint32_t pid);
void mp_layout_free(mp_layout *layout);

/* False once the process has begun another program. Sure only while a thread is stopped. */
bool mp_layout_is_current(const mp_layout *layout);

mp_mapped_object *mp_layout_object_at(const mp_layout *layout, uint64_t address);
mp_code_role mp_layout_role_at(const mp_layout *layout, uint64_t address);

/* The address of an export, or 0. `object` may be NULL. */
uint64_t mp_layout_export(const mp_layout *layout, const mp_mapped_object *object,
                          const char *name);

/* The same for the C library, which before glibc 2.34 is in several parts. */
uint64_t mp_layout_c_function(const mp_layout *layout, const char *name);

/* Whether `matches` accepts the name of any of an object's imports. Long names are cut short. */
bool mp_layout_imports_any(const mp_layout *layout, const mp_mapped_object *object,
                           bool (*matches)(const char *name));

/* Executable bytes that belong to nothing, after the code of an object that stays. Or 0. */
uint64_t mp_layout_spare_code(const mp_layout *layout, size_t size);

#endif
