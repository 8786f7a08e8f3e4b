# The open benchmark (docs/benchmark.md): every method, with the small BERT, on sentiment by film or product.
# Data: VADER's sentences (Hutto and Gilbert 2014), rated by their crowd workers. MIT.
data:
  kind: reviews
split:
  kind: shift
  alpha_train: [1, 5]
  alpha_test: [0.2, 1, 5]
  train: 400
  validation: 160
  test: 600
model: {name: google/bert_uncased_L-2_H-128_A-2, max_length: 48}
training: {epochs: 4, batch_size: 32, learning_rate: 5e-4}
# Two tries each: two values of the method's main setting, or two learning rates where it has none to choose.
methods:
  - {kind: erm, training: &rates {learning_rate: [5e-4, 1e-3]}}
  # The papers' methods, on coarse forms of their own grids.
  - {kind: ecf, depth: all, mask_percent: [15, 25], percent_of: moved}
  - {kind: dual_filter, mask: [intersection, difference, union], top_percent: [5, 15, 30, 50], percent_of: moved}
  - {kind: dfl, name: dfl_confounder, detector: confounder, gamma: [1, 4, 16], temperature: 2}
  - {kind: dfl, name: dfl_success, detector: success, gamma: [1, 4, 16], temperature: 2}
  # Trained with z.
  - {kind: quick_soup, training: *rates}
  - {kind: quick_soup, name: control, strength: 0, training: *rates}
  - {kind: adjusted_soup, strength: [auto, 1]}
  - {kind: logit_adjust, strength: [1, 1.5]}
  - {kind: reweight, training: *rates}
  - {kind: resample, training: *rates}
  - {kind: group_dro, step_size: [0.01, 0.1]}
  - {kind: lisa, concentration: [0.5, 2]}
  - {kind: dann, strength: [0.1, 1]}
  - {kind: coral, strength: [0.1, 1]}
  - {kind: mmd, strength: [0.1, 1]}
  - {kind: irm, strength: [1, 10]}
  # A new head on ERM's features.
  - {kind: leace, training: *rates}
  - {kind: rlace, rank: [1, 3]}
  - {kind: inlp, rounds: [4, 32]}
  - {kind: backdoor, v: [1, 10]}
  - {kind: dfr, penalty: [0.1, 1]}
  # Trained without z.
  - {kind: jtt, upweight: [2, 5]}
  - {kind: product_of_experts, strength: [1, 2]}
  - {kind: lff, q: [0.3, 0.7]}
  - {kind: afr, gamma: [1, 2]}
  - {kind: cvar_dro, share: [0.1, 0.5]}
  - {kind: mixup, concentration: [0.2, 2]}
seeds: [0, 1, 2, 3, 4]
