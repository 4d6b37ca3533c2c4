/* SPDX-License-Identifier: Apache-2.0 */
/* cloudformation: makes a CloudFormation template of the metrics and panels, for CloudWatch. */
#pragma once

#include "events/metric_set.h"

/* Fails if the set exceeds one of CloudWatch's limits. The caller owns *out. */
int cloudformation_make(const struct metric_set *set, json_t **out, struct error *err);
