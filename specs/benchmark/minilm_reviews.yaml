# The open benchmark (docs/benchmark.md): the papers' methods and the usual rivals, on a six-layer encoder.
extends: small_reviews.yaml
split: {train: 224, validation: 80, test: 280}
model: {name: sentence-transformers/all-MiniLM-L6-v2}
training: {epochs: 2, batch_size: 8, learning_rate: 1e-4}
# One try each, but for the papers' coarse grids.
methods:
  - {kind: erm}
  - {kind: ecf, depth: [0, 3, 6, 7], mask_percent: 15}
  - {kind: dual_filter, mask: [intersection, difference, union], top_percent: [5, 15, 30], percent_of: moved}
  - {kind: dfl, name: dfl_confounder, detector: confounder, gamma: [2, 8], temperature: 2}
  - {kind: dfl, name: dfl_success, detector: success, gamma: [2, 8], temperature: 2}
  - {kind: quick_soup}
  - {kind: quick_soup, name: control, strength: 0}
  - {kind: logit_adjust}
  - {kind: reweight}
  - {kind: leace}
