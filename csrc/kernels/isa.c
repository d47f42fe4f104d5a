#include "kernels/isa.h"

#include <stdio.h>
#include <strings.h>

static const ct_isa *const built[] = {
#if defined(__x86_64__)
    &ct_isa_avx512,
    &ct_isa_avx2,
#elif defined(__aarch64__)
    &ct_isa_neon,
#endif
    &ct_isa_portable,
};

static const ct_isa *_Atomic current;

const ct_isa *ct_available_isa(int index) {
    for (size_t i = 0; i < CT_COUNT_OF(built); i++)
        if ((!built[i]->is_supported || built[i]->is_supported()) && index-- == 0) return built[i];
    return NULL;
}

const ct_isa *ct_current_isa(void) {
    const ct_isa *isa = current;
    if (!isa) current = isa = ct_available_isa(0);
    return isa;
}

ct_status ct_choose_isa(const char *name, ct_error *error) {
    char known[64] = "";
    const ct_isa *isa;
    for (int i = 0; (isa = ct_available_isa(i)); i++) {
        if (strcasecmp(isa->name, name) == 0) {
            current = isa;
            return CT_OK;
        }
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", isa->name);
    }
    return ct_fail(error, CT_INVALID, "this CPU runs %s, not '%.64s'", known, name);
}

ct_kernels ct_kernels_for(ct_dtype accumulator) {
    ct_kernels found = {0};
    for (const ct_isa *isa = ct_current_isa(); isa; isa = isa->narrower) {
        const ct_kernels *own = isa->kernels[accumulator];
        if (!own) continue;
        if (!found.gather) found.gather = own->gather;
        if (!found.scatter) found.scatter = own->scatter;
        if (!found.windows) found.windows = own->windows;
        if (!found.slices) found.slices = own->slices;
        if (!found.widen) found.widen = own->widen;
        if (!found.combine) found.combine = own->combine;
        if (!found.sift) found.sift = own->sift;
        if (!found.sample) found.sample = own->sample;
    }
    return found;
}
