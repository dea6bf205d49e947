
#define RUN 8

// offsets replaces each row of n counts with its exclusive sums, and writes the row's total. A group does one row.
GROUP_KERNEL void offsets(global long *counts, global long *totals, long n) {
    counts += get_group_id(0) * n;
    long carry = 0;
#if GROUP == 1
    for (long i = 0; i < n; i++) {
        const long count = counts[i];
        counts[i] = carry;
        carry += count;
    }
#else
    local Sums sums;
    for (long start = 0; start < n; start += LANES * RUN) {
        FOR_MY(lane, LANES) {
            const long first = start + lane * RUN;
            long sum = 0;
            UNROLLED for (int k = 0; k < RUN; k++) sum += first + k < n ? counts[first + k] : 0;
            TERM(sums, lane) = sum;
        }
        add_up(&sums);
        FOR_MY(lane, LANES) {
            const long first = start + lane * RUN;
            long sum = carry + SUM_BEFORE(sums, lane), x[RUN];
            UNROLLED for (int k = 0; k < RUN; k++) x[k] = first + k < n ? counts[first + k] : 0;
            UNROLLED for (int k = 0; k < RUN; k++) {
                if (first + k < n) counts[first + k] = sum;
                sum += x[k];
            }
        }
        carry += TOTAL(sums);
        MEET;
    }
#endif
    if (get_local_id(0) == 0) totals[get_group_id(0)] = carry;
}
