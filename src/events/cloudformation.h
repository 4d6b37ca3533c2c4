/* SPDX-License-Identifier: Apache-2.0 */
/* cloudformation: the metrics and their panels as a template for CloudWatch. */
#pragma once

#include "events/metric_set.h"

/* Fails for a set that is past one of CloudWatch's limits. The caller owns *out. */
int cloudformation_make(const struct metric_set *set, json_t **out, struct error *err);
