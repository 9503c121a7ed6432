/* What the path of a Python file says of its package. */
#ifndef MP_SYMBOLS_PACKAGES_H
#define MP_SYMBOLS_PACKAGES_H

#include <stdbool.h>
#include <stddef.h>

/* "flask/app.py" for a file under site-packages or dist-packages; otherwise NULL. */
const char *mp_installed_path(const char *file);

/* The same, or "json/decoder.py" for a file of the standard library. */
const char *mp_library_path(const char *file);

/* "flask" for any of its installed files; "" for a file that is not installed. */
enum { MP_PACKAGE_NAME_SIZE = 128 };
void mp_package_name(const char *file, char name[MP_PACKAGE_NAME_SIZE]);

/* The name by which a file is imported, such as "flask.app". Outside the libraries, where the
 * search path is not known, it is only the last part. */
void mp_import_name(const char *file, char *name, size_t size);

#endif
