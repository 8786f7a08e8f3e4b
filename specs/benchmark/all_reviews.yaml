# The open benchmark (docs/benchmark.md): every method, on sentiment, by whether a sentence is about a film or a product.
# The other studies extend this file. Each method has one try, at its default where it has one.
# Data: VADER's sentences (Hutto and Gilbert 2014), rated by their crowd workers. MIT.
data: {kind: reviews}
split: {kind: shift, alpha_train: 5, train: 2000, validation: 400, test: 1000}
model: {max_length: 64}
training: {epochs: 3, keep_best: accuracy}
seeds: [20, 21, 22, 23, 24, 25, 26, 27, 28, 29]
verdict:
  metric: accuracy_worst  # the classes are equally common, so this is a balanced accuracy, as under `observed`
  primary: [ecf, dual_filter, dual_filter_all, dfl_confounder, dfl_success, reweight, logit_adjust, group_dro, dfr, quick_soup]
methods:
  - {kind: erm}
  # The two papers' methods. The masking paper gives ECF's 15% and no one mask for Dual Filter. DFL's values are those of
  # its repository's examples.
  - {kind: ecf, depth: 1, mask_percent: 15}
  - {kind: dual_filter, mask: union, top_percent: 15}
  - {kind: dual_filter, name: dual_filter_all, mask: union, top_percent: 15, confounder_rows: all}
  - {kind: dfl, name: dfl_confounder, detector: confounder, gamma: 16, temperature: 1}
  - {kind: dfl, name: dfl_success, detector: success, gamma: 16, temperature: 1}
  # The rest of the short list.
  - {kind: reweight}
  - {kind: logit_adjust}
  - {kind: group_dro}
  - {kind: dfr, penalty: 1}
  - {kind: quick_soup}
  # Others that train with the groups.
  - {kind: adjusted_soup}
  - {kind: resample}
  - {kind: lisa}
  - {kind: dann}
  - {kind: coral}
  - {kind: mmd}
  - {kind: irm}
  # New heads.
  - {kind: leace}
  - {kind: rlace}
  - {kind: inlp, rounds: [1, 2, 4, 8, 16, 32]}  # it has no one default, so validation says when to stop
  - {kind: backdoor}
  # Those that train without the groups.
  - {kind: jtt}
  - {kind: product_of_experts}
  - {kind: lff}
  - {kind: afr, gamma: 10}
  - {kind: cvar_dro}
  - {kind: mixup}
  # The papers' methods with their strength chosen on validation, and the control for masks.
  - {kind: dfl, name: dfl_grid, detector: confounder, temperature: 1}
  - {kind: dual_filter, name: dual_filter_grid, top_percent: [5, 15, 30, 50], confounder_rows: all}
  - {kind: dual_filter, name: random_mask, mask: random, top_percent: 15, confounder_rows: all}
