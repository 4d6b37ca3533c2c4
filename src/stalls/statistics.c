/* SPDX-License-Identifier: Apache-2.0 */
#include "stalls/statistics.h"

#include <math.h>

/* Sums a binomial tail from its largest term, and stops when the terms are too small to matter. */
static double sum_tail(size_t least, size_t trials, double each)
{
    double n = (double)trials, k = (double)least, sum = 0;
    double term = exp(lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) + k * log(each) +
                      (n - k) * log1p(-each));
    for (size_t hits = least; hits <= trials && term > sum * 1e-12; hits++) {
        sum += term;
        term *= (double)(trials - hits) / (double)(hits + 1) * each / (1 - each);
    }
    return fmin(sum, 1);
}

double chance_of_at_least(size_t least, size_t trials, double each)
{
    if (least > trials)
        return 0;
    if (!least || each >= 1)
        return 1;
    if (each <= 0)
        return 0;
    if ((double)least > (double)trials * each)
        return sum_tail(least, trials, each);
    return 1 - sum_tail(trials - least + 1, trials, 1 - each);
}
