#include "lib/symbols/interpreter.h"

#include "libfmt/evidence.h"

bool mp_lacks_interpreter_frames(mp_reader *reader)
{
    for (size_t stream = 0; stream < mp_reader_stream_count(reader); stream++) {
        if (!(mp_reader_stream(reader, stream)->header.flags & MP_STREAM_NO_INTERPRETER_FRAMES) ||
            mp_reader_load_definitions(reader, stream) != MP_OK)
            continue;
        mp_frame frame;
        for (uint32_t id = 0; (id = mp_reader_next_frame(reader, stream, id));)
            if (mp_reader_frame(reader, stream, id, &frame) && frame.kind == MP_FRAME_PYTHON)
                return true;
    }
    return false;
}
