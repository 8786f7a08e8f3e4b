# The open benchmark (docs/benchmark.md): the papers' methods on the papers' own model.
extends: small_reviews.yaml
split: {train: 120, validation: 48, test: 160}
model: {name: google-bert/bert-base-uncased}
training: {epochs: 2, batch_size: 8, learning_rate: 5e-5}
# One try each, but for the papers' coarse grids.
methods:
  - {kind: erm}
  - {kind: ecf, depth: [0, 6, 12, 13], mask_percent: 15}
  - {kind: dual_filter, mask: [intersection, difference, union], top_percent: [10, 30]}
  - {kind: dfl, name: dfl_confounder, detector: confounder, gamma: [2, 8], temperature: 2}
  - {kind: dfl, name: dfl_success, detector: success, gamma: [2, 8], temperature: 2}
  - {kind: logit_adjust}
seeds: [0, 1, 2]
