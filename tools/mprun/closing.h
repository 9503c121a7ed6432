/* What mprun does and says once the program has ended. */
#ifndef MP_MPRUN_CLOSING_H
#define MP_MPRUN_CLOSING_H

#include "tools/mprun/keeper.h"

/* Embeds symbols in the finished files, and says what was lost. */
void closing_finish_files(keeper *k);

/* Says what the files hold, and what to run next. `running`: how many streams go on. */
void closing_summary(const keeper *k, size_t running);

#endif
