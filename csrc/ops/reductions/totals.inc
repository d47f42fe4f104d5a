/* Adding up groups of VAL in SUM. Included once for each type, with TYPED(name) defined. */

CT_INLINE SUM TYPED(combine)(ct_term term, SUM total, SUM x) {
    if (term != CT_PEAK) return total + x;
    return x > total || isnan((double)x) ? x : total;
}

CT_INLINE SUM TYPED(include)(ct_term term, SUM total, VAL value, double centre) {
    if (term == CT_VALUE) return total + (SUM)value;
    double x = (double)value - centre;
    return TYPED(combine)(term, total, (SUM)(term == CT_SQUARE ? x * x : fabs(x)));
}

CT_INLINE SUM TYPED(total_of_run)(ct_term term, const VAL *values, int64_t count, double centre) {
    SUM total = 0;
    int64_t p = 0;
    if (count >= LANES) {
        SUM lanes[LANES] = {0};
        for (; p + LANES <= count; p += LANES)
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] = TYPED(include)(term, lanes[lane], values[p + lane], centre);
        for (int half = LANES / 2; half; half /= 2)
            for (int lane = 0; lane < half; lane++)
                lanes[lane] = TYPED(combine)(term, lanes[lane], lanes[lane + half]);
        total = lanes[0];
    }
    for (int64_t left = count % LANES; left; left--)
        total = TYPED(include)(term, total, values[p++], centre);
    return total;
}

CT_INLINE bool TYPED(total_runs)(ct_term term, const totalling *job, int64_t first, int64_t last) {
    const VAL *values = job->values;
    SUM *totals = job->totals;
    ct_array outer = job->outer;
    for (int64_t g = first, start = ct_index(outer, first); g < last; g++) {
        int64_t stop = ct_index(outer, g + 1);
        double centre = term == CT_SQUARE ? job->centres[g * job->centre_step] : 0;
        totals[g] = TYPED(total_of_run)(term, values + start, stop - start, centre);
        start = stop;
    }
    return true;
}

CT_INLINE bool TYPED(total_scattered)(ct_term term, ct_array ids, const totalling *job,
                                      int64_t part) {
    const VAL *values = job->values;
    const double *centres = job->centres;
    int64_t count = job->groups->count, step = job->centre_step;
    SUM *totals = (SUM *)job->totals + part * count;
    int64_t stop = ct_split_point(ids.length, job->parts, part + 1);
    for (int64_t p = ct_split_point(ids.length, job->parts, part); p < stop; p++) {
        int64_t g = ct_index_once(ids, p);
        if (CT_UNLIKELY(!ct_in_range(g, count))) return false;
        double centre = term == CT_SQUARE ? centres[g * step] : 0;
        totals[g] = TYPED(include)(term, totals[g], values[p], centre);
    }
    return true;
}

static CT_WIDE_LOOP void TYPED(runs)(const void *context, int64_t first, int64_t last, int worker) {
    (void)worker;
    const totalling *job = context;
    (void)FOR_TERM(job->term, TYPED(total_runs), job, first, last);
}

static ct_status TYPED(scatter)(void *context, int64_t part, int worker, ct_error *error) {
    (void)worker;
    const totalling *job = context;
    ct_array ids = job->groups->ids;
    bool valid = ids.dtype == CT_I32 ? FOR_TERM(job->term, TYPED(total_scattered),
                                                ct_with_width(ids, CT_I32), job, part)
                                     : TYPED(total_scattered)(job->term, ids, job, part);
    return valid ? CT_OK : ct_indices_changed(job->groups->source, error);
}

static void TYPED(join_parts)(const totalling *job) {
    SUM *totals = job->totals;
    for (int64_t part = 1, count = job->groups->count; part < job->parts; part++)
        for (int64_t g = 0; g < count; g++)
            totals[g] = TYPED(combine)(job->term, totals[g], totals[part * count + g]);
}

static const kernels TYPED(kernels) = {TYPED(runs), TYPED(scatter), TYPED(join_parts)};

#undef VAL
#undef SUM
#undef TYPED
