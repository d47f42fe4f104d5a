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
    const ct_kernels *own = ct_current_isa()->kernels[accumulator];
    ct_kernels kernels = *ct_isa_portable.kernels[accumulator];
    if (own && own->gather) kernels.gather = own->gather;
    if (own && own->scatter) kernels.scatter = own->scatter;
    if (own && own->sliced) kernels.sliced = own->sliced;
    if (own && own->widen) kernels.widen = own->widen;
    if (own && own->combine) kernels.combine = own->combine;
    if (own && own->sift) kernels.sift = own->sift;
    if (own && own->sample) kernels.sample = own->sample;
    return kernels;
}
