#include "base/status.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void ct_describe(ct_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

ct_shape_text ct_format_shape(int ndim, const int64_t *shape) {
    enum { ROOM_FOR_AXIS_AND_END = 32 };
    ct_shape_text out = {"("};
    size_t used = 1;
    int axis = 0;
    for (; axis < ndim && used + ROOM_FOR_AXIS_AND_END < sizeof out.text; axis++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                                 axis ? ", " : "", shape[axis]);
    const char *end = axis < ndim ? ", ...)" : ndim == 1 ? ",)" : ")";
    snprintf(out.text + used, sizeof out.text - used, "%s", end);
    return out;
}
