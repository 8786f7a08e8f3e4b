# The Extended Confounding Filter on open data: the protocol of dementia_ecf.yaml, with a small model.
# The label is sentiment, and the confounder is whether a sentence is about a film or a product.
data:
  kind: reviews
split:
  kind: shift
  alpha_train: [0.2, 1, 5]
  alpha_test: [0.2, 1, 5]
  train: 600
  validation: 200
  test: 1000
model: {name: google/bert_uncased_L-2_H-128_A-2, max_length: 64}
training: {epochs: 4, batch_size: 16, learning_rate: 3e-4}
methods:
  - kind: erm
  - kind: ecf
    mask_percent: [15, 25]
    percent_of: moved  # most of a small model is embedding rows that never move
seeds: [0, 1, 2, 3, 4]
