/* Prints what the core makes of the proc/ and sys/ in the current folder, which stand in for a
 * container's. Link it with --wrap=fopen. */
#include <stdio.h>

#include "base/array.h"
#include "base/pool.h"

FILE *__real_fopen(const char *path, const char *mode);

FILE *__wrap_fopen(const char *path, const char *mode) {
    return __real_fopen(path + (*path == '/'), mode);
}

int main(void) {
    CT_SCOPED(ct_array) array = {0};
    ct_error error;
    bool fit = ct_array_new(&array, CT_U8, 256 << 20, &error) == CT_OK;
    printf("%d threads; 256 MiB %s\n", ct_get_num_threads(), fit ? "fit" : "are refused");
}
