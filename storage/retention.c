#include "storage/retention.h"

#include <glib.h>

tess_retention tess_retention_of(const Tess__Rule *rule) {
    tess_retention whole = {UINT64_MAX, UINT64_MAX, NULL};
    if (!rule) return whole;
    if (rule->max_versions) whole.versions_max = rule->max_versions;
    if (rule->max_age_us > 0) whole.age_max_us = (uint64_t)rule->max_age_us;
    for (size_t i = 0; i < rule->n_any_of; i++) {
        tess_retention member = tess_retention_of(rule->any_of[i]);
        whole.versions_max = MIN(whole.versions_max, member.versions_max);
        whole.age_max_us = MIN(whole.age_max_us, member.age_max_us);
        if (member.joint) whole.joint = rule;
    }
    if (rule->n_all_of) whole = (tess_retention){0, 0, rule};
    for (size_t i = 0; i < rule->n_all_of; i++) {
        tess_retention member = tess_retention_of(rule->all_of[i]);
        whole.versions_max = MAX(whole.versions_max, member.versions_max);
        whole.age_max_us = MAX(whole.age_max_us, member.age_max_us);
    }
    return whole;
}

bool tess_rule_hides(const Tess__Rule *rule, uint64_t rank, uint64_t age_us) {
    if (rule->max_versions && rank >= rule->max_versions) return true;
    if (rule->max_age_us > 0 && age_us > (uint64_t)rule->max_age_us) return true;
    for (size_t i = 0; i < rule->n_any_of; i++)
        if (tess_rule_hides(rule->any_of[i], rank, age_us)) return true;
    for (size_t i = 0; i < rule->n_all_of; i++)
        if (!tess_rule_hides(rule->all_of[i], rank, age_us)) return false;
    return rule->n_all_of > 0;
}

static uint64_t fewer_versions(uint64_t fewest, Tess__Rule *const *rules, size_t n) {
    for (size_t i = 0; i < n; i++) {
        uint64_t count = tess_rule_fewest_versions(rules[i]);
        if (count && (!fewest || count < fewest)) fewest = count;
    }
    return fewest;
}

uint64_t tess_rule_fewest_versions(const Tess__Rule *rule) {
    if (!rule) return 0;
    uint64_t fewest = fewer_versions(rule->max_versions, rule->any_of, rule->n_any_of);
    return fewer_versions(fewest, rule->all_of, rule->n_all_of);
}
