# The benchmark's question at the papers' own size, for a GPU. It has not been run (docs/benchmark.md).
# The model, rows and training are the masking paper's, and each method has its paper's whole grid.
# Data: VADER's sentences (Hutto and Gilbert 2014), rated by their crowd workers. MIT.
data:
  kind: reviews
split:
  kind: shift
  alpha_train: [1, 5]
  alpha_test: [0.2, 1, 5]
  train: 600
  validation: 200
  test: 1000
model: {name: google-bert/bert-base-uncased, max_length: 256}
training: {epochs: 20, batch_size: 10, learning_rate: 1e-5, warmup_steps: 50, clip_norm: 1.0}
methods:
  - {kind: erm}
  - {kind: ecf, depth: all, mask_percent: [15, 25]}
  - {kind: dual_filter, mask: [intersection, difference, union], top_percent: {start: 0, stop: 60, step: 1}}
  - {kind: dfl, name: dfl_confounder, detector: confounder, gamma: [1, 2, 4, 8, 16], temperature: [1, 2, 4, 8]}
  - {kind: dfl, name: dfl_success, detector: success, gamma: [1, 2, 4, 8, 16], temperature: [1, 2, 4, 8]}
  - {kind: quick_soup}
  - {kind: quick_soup, name: control, strength: 0}
  - {kind: logit_adjust}
  - {kind: reweight}
  - {kind: leace}
seeds: [0, 1, 2, 3, 4]
