/* SPDX-License-Identifier: Apache-2.0 */
/* GPU metrics in virtual time. Diagnostic metrics must never change a status. */
#include "recorded.h"

#include <math.h>

#include "catalog/nvidia/fields.h"
#include "catalog/nvidia/xid.h"
#include "config/run_config.h"
#include "engine/recorder.h"
#include "judge/checkpoint.h"
#include "judge/gpu/telemetry.h"
#include "usage/totals.h"

#define INTERVAL_MS (10 * SECOND_MS)
#define H100 "NVIDIA H100 80GB HBM3"

static void set(struct telemetry *telemetry, size_t gpu, unsigned field, double value)
{
    gpu_metrics_put(&telemetry->gpus[gpu], (struct metric){field, METRIC_READ, value});
}

/* The test node's GPUs, with all required fields. */
static struct telemetry healthy_metrics(const struct test_node *fixture, const char *model)
{
    struct telemetry telemetry = {FROM_EXPORTER};
    for (size_t i = 0; i < fixture->snapshot.driver.gpu_count; i++) {
        struct gpu_metrics *gpu = telemetry_add_gpu(&telemetry);
        gpu->pci = fixture->snapshot.listed[i].pci;
        memcpy(gpu->uuid, fixture->snapshot.listed[i].uuid, sizeof gpu->uuid);
        text_copy(gpu->model, sizeof gpu->model, span_of(model));
        for (const struct field *field = nvidia_fields; field->name; field++)
            if (field->flags & FIELD_REQUIRED)
                set(&telemetry, i, field->ids[0], 0);
    }
    return telemetry;
}

static enum status measure(struct test_node *fixture, const struct telemetry *telemetry,
                           int64_t gap_ms)
{
    pass(fixture, gap_ms);
    observe(fixture, (struct observation){OBSERVED_TELEMETRY, .source = SOURCE_GPU_METRICS,
                                          .gap_ms = gap_ms, .telemetry = telemetry});
    settle(fixture);
    return node_status(fixture->node);
}

static void load_settings(struct test_node *fixture, struct run_config *config, char *metric_rules)
{
    char *assignments[] = {"gpu.profile=deep-diagnostics", metric_rules};
    struct error err;
    if (run_config_load(config, "/dev/null", assignments, 2, &err) < 0)
        fail_msg("%s", err.text);
    fixture->policy = config->policy;
}

UNIT(test_a_counters_growth_is_what_counts)
{
    static const struct {
        const char *why, *model;
        int64_t gap_s;
        double values[9]; /* ends with -1 */
        enum status want;
    } cases[] = {
        {"an old count", H100, 10, {9000, 9000, -1}, STATUS_HEALTHY},
        {"at Gen5's limit", H100, 10, {0, 31, -1}, STATUS_HEALTHY},
        {"past it", H100, 10, {0, 32, -1}, STATUS_DEGRADED},
        {"past Gen4's", "NVIDIA A100-SXM4-80GB", 10, {0, 17, -1}, STATUS_DEGRADED},
        {"past Gen3's", "Tesla T4", 10, {0, 9, -1}, STATUS_DEGRADED},
        {"a model with no known limit", "NVIDIA X900", 10, {0, 9000, -1}, STATUS_HEALTHY},
        {"a steady 30 a minute", H100, 10, {0, 5, 10, 15, 20, 25, 30, 35, -1}, STATUS_HEALTHY},
        {"a steady 42", H100, 10, {0, 7, 14, 21, 28, 35, 42, 49, -1}, STATUS_DEGRADED},
        {"a quiet minute after", H100, 10, {0, 99, 99, 99, 99, 99, 99, 99, -1}, STATUS_HEALTHY},
        {"a reset", H100, 10, {9000, 100, -1}, STATUS_HEALTHY},
        {"growth after a reset", H100, 10, {9000, 0, 40, -1}, STATUS_DEGRADED},
        {"false zeros", H100, 10, {9000, 0, 0, 9001, -1}, STATUS_HEALTHY},
        {"29 a minute, read every 45 s", H100, 45, {0, 22, 44, 66, 88, 110, -1}, STATUS_HEALTHY},
        {"readings ten minutes apart", H100, 600, {0, 300, -1}, STATUS_HEALTHY},
        {"and too many even so", H100, 600, {0, 400, -1}, STATUS_DEGRADED},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        TEST_NODE(fixture);
        AUTO(telemetry_clear) struct telemetry telemetry = healthy_metrics(fixture, cases[i].model);
        for (const double *value = cases[i].values; *value >= 0; value++) {
            set(&telemetry, 0, FIELD_PCIE_REPLAYS, *value);
            measure(fixture, &telemetry, cases[i].gap_s * SECOND_MS);
        }
        if (node_status(fixture->node) != cases[i].want)
            fail_msg("%s: %s", cases[i].why, status_names[node_status(fixture->node)]);
    }
}

UNIT(test_another_gpu_in_the_slot_starts_its_own_count)
{
    TEST_NODE(fixture);
    AUTO(telemetry_clear) struct telemetry old = healthy_metrics(fixture, H100);
    measure(fixture, &old, INTERVAL_MS);
    install_gpus(fixture, 2, 0, 7);
    AUTO(telemetry_clear) struct telemetry new = healthy_metrics(fixture, H100);
    set(&new, 0, FIELD_PCIE_REPLAYS, 9000);
    assert_int_equal(measure(fixture, &new, INTERVAL_MS), STATUS_HEALTHY);
}

UNIT(test_a_slowdown_must_last)
{
    static const unsigned reasons[] = {0x8, 0x8, 0x8, 0x4, 0x48, 0x48, 0x88, 0x8, 0x24};
    TEST_NODE(fixture);
    AUTO(telemetry_clear) struct telemetry telemetry = healthy_metrics(fixture, H100);
    for (size_t i = 0; i < ARRAY_LEN(reasons); i++) {
        set(&telemetry, 1, FIELD_CLOCK_EVENTS, reasons[i]);
        assert_int_equal(measure(fixture, &telemetry, INTERVAL_MS),
                         i == 7 ? STATUS_DEGRADED : STATUS_HEALTHY);
    }
}

UNIT(test_probation_counts_only_while_the_field_is_read)
{
    TEST_NODE(fixture);
    fixture->policy.profile = PROFILE_EXTENDED_HEALTH;
    AUTO(telemetry_clear) struct telemetry telemetry = healthy_metrics(fixture, H100);
    AUTO(telemetry_clear) struct telemetry lacking = healthy_metrics(fixture, H100);
    set(&telemetry, 0, FIELD_UNREPAIRABLE, 1);
    measure(fixture, &telemetry, INTERVAL_MS);
    assert_int_equal(measure(fixture, &lacking, HOUR_MS), STATUS_UNHEALTHY);

    set(&telemetry, 0, FIELD_UNREPAIRABLE, 0);
    measure(fixture, &telemetry, INTERVAL_MS);
    measure(fixture, &(struct telemetry){FROM_EXPORTER}, INTERVAL_MS);
    assert_int_equal(measure(fixture, &telemetry, HOUR_MS), STATUS_UNHEALTHY);
    assert_int_equal(measure(fixture, &telemetry, PROBATION_MS), STATUS_HEALTHY);
}

UNIT(test_site_rules_on_a_rate_and_a_threshold_use_their_windows)
{
    TEST_NODE(fixture);
    AUTO(run_config_clear) struct run_config config = {0};
    load_settings(
        fixture, &config,
        "gpu.promote=[{name: heat, field: DCGM_FI_DEV_THERMAL_VIOLATION, rate: 20%, "
        "window: 1m, models: h100}, {name: slow, field: DCGM_FI_DEV_SM_CLOCK, below: 500, "
        "window: 20s, models: '*HBM3', status: unhealthy}]");
    AUTO(telemetry_clear)
    struct telemetry telemetry = healthy_metrics(fixture, "NVIDIA H100 PCIe HBM3");
    for (int step = 0; step <= 15; step++) {
        set(&telemetry, 0, FIELD_THERMAL_VIOLATION, step * 1.9e9 + (step >= 10) * 3e9);
        set(&telemetry, 1, FIELD_THERMAL_VIOLATION, 0);
        set(&telemetry, 0, FIELD_SM_CLOCK, 1980);
        set(&telemetry, 1, FIELD_SM_CLOCK, step >= 13 || step == 2 || step == 3 ? 345 : 1980);
        enum status want = step == 15 ? STATUS_UNHEALTHY : step >= 10 ? STATUS_DEGRADED : 0;
        assert_int_equal(measure(fixture, &telemetry, INTERVAL_MS), want);
    }
}

UNIT(test_an_outage_keeps_a_rate_finding_and_its_count)
{
    TEST_NODE(fixture);
    AUTO(telemetry_clear) struct telemetry telemetry = healthy_metrics(fixture, H100);
    const struct telemetry outage = {FROM_EXPORTER, "it is down"};
    measure(fixture, &telemetry, INTERVAL_MS);
    measure(fixture, &outage, INTERVAL_MS);
    set(&telemetry, 0, FIELD_PCIE_REPLAYS, 100);
    assert_int_equal(measure(fixture, &telemetry, INTERVAL_MS), STATUS_DEGRADED);
    measure(fixture, &outage, INTERVAL_MS);
    assert_int_equal(fixture->node->faults[0]->state, FINDING_ACTIVE);
    assert_int_equal(measure(fixture, &telemetry, INTERVAL_MS), STATUS_DEGRADED);
}

UNIT(test_probation_does_not_pass_while_a_value_is_over_its_limit)
{
    TEST_NODE(fixture);
    AUTO(run_config_clear) struct run_config config = {0};
    load_settings(fixture, &config,
                  "gpu.promote=[{name: hot, field: DCGM_FI_DEV_GPU_TEMP, above: 90, window: 10m, "
                  "models: all, status: unhealthy}]");
    AUTO(telemetry_clear) struct telemetry telemetry = healthy_metrics(fixture, H100);
    for (int minute = 0; minute < 30; minute++) {
        set(&telemetry, 0, FIELD_GPU_TEMP, minute == 12 ? 89 : 99);
        assert_int_equal(measure(fixture, &telemetry, MINUTE_MS) == STATUS_UNHEALTHY, minute >= 10);
    }
}

UNIT(test_a_finding_ends_when_its_field_is_no_longer_collected)
{
    for (int by_profile = 0; by_profile <= 1; by_profile++) {
        TEST_NODE(fixture);
        fixture->policy.profile = PROFILE_EXTENDED_HEALTH;
        AUTO(telemetry_clear) struct telemetry telemetry = healthy_metrics(fixture, H100);
        AUTO(telemetry_clear) struct telemetry later = healthy_metrics(fixture, H100);
        set(&telemetry, 1, FIELD_SRAM_EXCEEDED, 1);
        measure(fixture, &telemetry, INTERVAL_MS);
        if (by_profile) {
            fixture->policy.profile = PROFILE_BASELINE;
        } else {
            fixture->snapshot.on_bus[1].binding = BOUND_ELSEWHERE;
            later.gpu_count = fixture->snapshot.driver.gpu_count = 1;
        }
        assert_int_equal(measure(fixture, &later, INTERVAL_MS), STATUS_UNHEALTHY);
        assert_int_equal(measure(fixture, &later, PROBATION_MS), STATUS_HEALTHY);
    }
}

UNIT(test_the_exporters_last_xid_is_checked_against_the_log_and_the_boot)
{
    TEST_NODE(fixture);
    AUTO(telemetry_clear) struct telemetry telemetry = healthy_metrics(fixture, H100);
    fixture->snapshot.listed[0].ecc_uncorrected.value = 1;
    set(&telemetry, 0, FIELD_LAST_ERROR, XID_CONTAINED);
    set(&telemetry, 1, FIELD_LAST_ERROR, 79);
    measure(fixture, &telemetry, INTERVAL_MS);
    assert_int_equal(measure(fixture, &telemetry, HOUR_MS), STATUS_UNHEALTHY);

    fixture->snapshot.listed[0].ecc_uncorrected.value = 0;
    reboot(fixture);
    pass(fixture, HOUR_MS);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
    assert_int_equal(measure(fixture, &telemetry, INTERVAL_MS), STATUS_UNHEALTHY);
}

static double any_value(uint64_t *seed)
{
    static const double edge_values[] = {0,      1,      -1,     0.5,   4095,
                                         0x1p31, 0x1p53, 0x1p63, 1e300, -1e300};
    return draw(seed, 2) ? edge_values[draw(seed, ARRAY_LEN(edge_values))]
                         : ldexp(draw(seed, 1000), (int)draw(seed, 50));
}

/* Sometimes gives a bad value to a field that rules read, or removes a field. */
static void disturb_health(struct telemetry *telemetry, uint64_t *seed)
{
    static const double values[] = {0, 0, 0, 0, 1, 4, 8, 48, 100};
    size_t rows = 0, gpu = draw(seed, 2);
    while (nvidia_field_rules[rows].rule)
        rows++;
    if (draw(seed, 4) == 0)
        set(telemetry, gpu, nvidia_field_rules[draw(seed, rows)].field,
            values[draw(seed, ARRAY_LEN(values))]);
    if (draw(seed, 60) == 0)
        telemetry->gpus[gpu].metrics[draw(seed, 4)].state ^= METRIC_UNSUPPORTED;
}

static json_t *verdicts(const struct node_state *node)
{
    json_t *found = json_pack("{si}", "status", node_status(node));
    for (size_t i = 0; i < node->fault_count; i++)
        if (node->faults[i]->state != FINDING_HISTORY)
            json_object_set_new(
                found, fault_key_id(&node->faults[i]->key).text,
                json_pack("[ii]", node->faults[i]->state, fault_status(node->faults[i])));
    return found;
}

static void assert_same_verdicts(const struct node_state *a, const struct node_state *b)
{
    json_auto_t *wanted = verdicts(a), *got = verdicts(b);
    if (!json_equal(wanted, got))
        fail_msg("%s, not %s", json_dumps(got, 0), json_dumps(wanted, 0));
}

UNIT(test_no_value_of_a_diagnostic_changes_a_status)
{
    size_t seen[STATUS_COUNT] = {0};
    uint64_t seed = 1;
    for (const struct gpu_model *model = nvidia_models; model->name; model++) {
        for (enum telemetry_origin origin = FROM_DRIVER; origin <= FROM_SAVED_SCRAPE; origin++) {
            TEST_NODE(plain);
            TEST_NODE(noisy);
            plain->policy.profile = noisy->policy.profile = PROFILE_DEEP_DIAGNOSTICS;
            AUTO(telemetry_clear) struct telemetry health = healthy_metrics(plain, model->name);
            health.origin = origin;

            for (int step = 0; step < 30; step++) {
                disturb_health(&health, &seed);
                AUTO(telemetry_clear) struct telemetry all = telemetry_copy(&health);
                for (const struct field *field = nvidia_fields; field->name; field++)
                    for (size_t part = 0;
                         field->profile == PROFILE_DEEP_DIAGNOSTICS && part < field->parts; part++)
                        if (draw(&seed, 8))
                            set(&all, draw(&seed, 2), field->ids[part], any_value(&seed));
                seen[measure(plain, &health, INTERVAL_MS)]++;
                measure(noisy, &all, INTERVAL_MS);
                assert_same_verdicts(plain->node, noisy->node);
            }
        }
    }
    for (enum status status = 0; status < STATUS_COUNT; status++)
        assert_true(seen[status] > 10);
}

static void record(struct test_node *fixture, const struct observation *seen, bool had_effect)
{
    recorder_add(fixture->context, seen, had_effect);
}

UNIT(test_a_digest_its_record_and_a_restart_all_give_the_same_verdicts)
{
    for (uint64_t scenario = 1, seed = 1; scenario <= 20; scenario++) {
        TEST_NODE(whole);
        TEST_NODE(digested);
        TEST_NODE(replayed);
        AUTO(recorder_clear) struct recorder recorder = {0};
        digested->on_observation = record;
        digested->context = &recorder;
        AUTO(telemetry_clear) struct telemetry telemetry = healthy_metrics(whole, H100);
        size_t rows = 0;

        for (int step = 0; step < 200; step++) {
            if (step < 100)
                disturb_health(&telemetry, &seed);
            set(&telemetry, 0, FIELD_GPU_TEMP, draw(&seed, 90));
            AUTO(telemetry_clear)
            struct telemetry digest =
                telemetry_digest(&whole->policy, &telemetry, &(struct telemetry){0});
            measure(whole, &telemetry, INTERVAL_MS);
            measure(digested, &digest, INTERVAL_MS);
            rows = (step > 150 ? rows : 0) + replay_record(replayed, &recorder);
            assert_same_verdicts(whole->node, digested->node);
            assert_same_verdicts(whole->node, replayed->node);

            json_auto_t *saved = checkpoint_save(digested->node);
            struct error err;
            node_state_free(digested->node);
            assert_int_equal(checkpoint_load(saved, &digested->node, &err), 0);
        }
        assert_int_equal(rows, 0); /* a changing temperature is not stored */
    }
}

UNIT(test_the_table_has_each_id_and_name_once_and_fits_a_reading)
{
    size_t collected = 0, defaults = 0;
    for (const struct field *field = nvidia_fields; field->name; field++) {
        const char *names[] = {field->name, field->new_name, field->old_name};
        for (unsigned part = 0; part < field->parts; part++) {
            assert_ptr_equal(field_by_id(field->ids[part]).field, field);
            for (size_t i = 0; i < ARRAY_LEN(names); i++)
                if (names[i])
                    assert_int_equal(
                        field_id(field_by_name(span_of(field_spell(names[i], part).text))),
                        field->ids[part]);
        }
        collected += field->parts;
        defaults += field->profile == PROFILE_BASELINE;
    }
    assert_in_range(collected, 1, GPU_METRICS_MAX);
    assert_int_equal(defaults, 26);
}

UNIT(test_usage_totals_come_from_counters_and_skip_gaps)
{
    static const struct {
        int64_t after_s;
        double power_s;
    } readings[] = {{0, 100}, {10, 105}, {10, 110}, {3600, 3000}, {10, 0}, {10, 2}};
    TEST_NODE(fixture);
    AUTO(usage_totals_clear) struct usage_totals totals = {0};
    AUTO(holdings_clear) struct holdings holdings = {0};
    AUTO(telemetry_clear) struct telemetry telemetry = healthy_metrics(fixture, H100);
    holdings_add(&holdings, &telemetry.gpus[0].pci, "job/1", "");

    json_auto_t *records = json_array();
    for (size_t i = 0; i < ARRAY_LEN(readings); i++) {
        pass(fixture, readings[i].after_s * SECOND_MS);
        set(&telemetry, 0, FIELD_POWER_VIOLATION, readings[i].power_s * 1e9);
        usage_totals_read(&totals, fixture->node, &telemetry, MINUTE_MS);
        holdings.count = i + 1 < ARRAY_LEN(readings);
        json_auto_t *closed = usage_totals_set_owners(&totals, fixture->node, &holdings);
        json_array_extend(records, closed);
    }

    struct usage first, second;
    assert_int_equal(json_array_size(records), 2); /* a long run is stored in parts */
    assert_true(usage_read(json_array_get(records, 0), 0, &first));
    assert_true(usage_read(json_array_get(records, 1), 0, &second));
    usage_add(&first, &second);
    assert_true(first.sums[SUM_WATCHED_S] == 40 && usage_mean(&first, SUM_POWER_S) == 0.3);
    assert_true(isnan(usage_mean(&first, SUM_LINK_ERRORS)));
}

UNIT_MAIN(cmocka_unit_test(test_a_counters_growth_is_what_counts),
          cmocka_unit_test(test_another_gpu_in_the_slot_starts_its_own_count),
          cmocka_unit_test(test_a_slowdown_must_last),
          cmocka_unit_test(test_probation_counts_only_while_the_field_is_read),
          cmocka_unit_test(test_site_rules_on_a_rate_and_a_threshold_use_their_windows),
          cmocka_unit_test(test_an_outage_keeps_a_rate_finding_and_its_count),
          cmocka_unit_test(test_probation_does_not_pass_while_a_value_is_over_its_limit),
          cmocka_unit_test(test_a_finding_ends_when_its_field_is_no_longer_collected),
          cmocka_unit_test(test_the_exporters_last_xid_is_checked_against_the_log_and_the_boot),
          cmocka_unit_test(test_no_value_of_a_diagnostic_changes_a_status),
          cmocka_unit_test(test_a_digest_its_record_and_a_restart_all_give_the_same_verdicts),
          cmocka_unit_test(test_the_table_has_each_id_and_name_once_and_fits_a_reading),
          cmocka_unit_test(test_usage_totals_come_from_counters_and_skip_gaps))
