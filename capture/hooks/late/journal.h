/* The exports that have been pointed at hooks since the process was attached to.
 *
 * An edited export leads later bindings to its hook. From the same list, the imports that were
 * bound before are led there too, and in the end all are led back. Only an import that holds the
 * very function that its hook calls is changed, so no call ends up anywhere new. */
#ifndef MP_CAPTURE_LATE_JOURNAL_H
#define MP_CAPTURE_LATE_JOURNAL_H

#include <stdbool.h>

/* These need mp_run_exclusively. */

/* From now on mp_edit_export is noted. It leaves a function that has a trampoline alone. */
void mp_journal_begin(void);

/* False if the system forbade some of the edits. */
bool mp_journal_bind_imports(void);

void mp_journal_undo(void);

#endif
