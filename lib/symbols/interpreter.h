/* Whether a capture has the frames of the Python interpreter's own code. */
#ifndef MP_SYMBOLS_INTERPRETER_H
#define MP_SYMBOLS_INTERPRETER_H

#include <mp/reader.h>

#define MP_INTERPRETER_FRAMES_HINT                                   \
    "most of the interpreter's own frames are not in this capture; " \
    "mprun --interpreter-frames records them"

/* True if a stream has Python stacks that were recorded without them. It may load definitions. */
bool mp_lacks_interpreter_frames(mp_reader *reader);

#endif
