/* What mprun does and says once the program has ended. */
#ifndef MP_MPRUN_CLOSING_H
#define MP_MPRUN_CLOSING_H

#include "lib/keeper/keeper.h"

/* Seals a stream, and says what is known to be lost. This is the part that may not be cut short. */
void closing_finish_files(mp_keeper *k);

/* Embeds symbols in the finished files, and says what losses only reading them shows. The files are
 * valid at every point. */
void closing_embed_symbols(mp_keeper *k);

/* Says what the files hold, and what to run next. `running`: how many streams go on. */
void closing_summary(mp_keeper *k, size_t running);

#endif
