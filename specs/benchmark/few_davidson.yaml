# The open benchmark (docs/benchmark.md): all_davidson.yaml's rows, with the groups of a tenth of the units or none.
extends: all_davidson.yaml
split: {known_confounder: 0.1}
verdict:
  primary: [quick_soup_imputed, logit_adjust_imputed, quick_soup_inferred, logit_adjust_inferred, jtt]
methods:
  - {kind: erm}
  # A tenth of the units have their group.
  - {kind: quick_soup, name: quick_soup_imputed, groups: imputed}
  - {kind: logit_adjust, name: logit_adjust_imputed, groups: imputed}
  - {kind: group_dro, name: group_dro_imputed, groups: imputed}
  - {kind: dfr, name: dfr_imputed, penalty: 1, groups: imputed}
  # These read no group.
  - {kind: quick_soup, name: quick_soup_inferred, groups: inferred}
  - {kind: logit_adjust, name: logit_adjust_inferred, groups: inferred}
  - {kind: group_dro, name: group_dro_inferred, groups: inferred}
  - {kind: afr, name: afr_inferred, gamma: 10, groups: inferred}
  - {kind: jtt}
  - {kind: product_of_experts}
  - {kind: lff}
  - {kind: dfl, name: dfl_success, detector: success, gamma: 16, temperature: 1}
