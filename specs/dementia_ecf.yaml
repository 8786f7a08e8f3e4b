# The masking paper's Extended Confounding Filter on the Pitt corpus: Figures 4, S3 and S4, and Table 1.
data:
  kind: pitt
  path: ../data/pitt
  visits: last
split:
  kind: shift
  alpha_train: [0.2, 0.25, 0.33, 0.5, 1, 2, 3, 4, 5]
  alpha_test: [0.2, 1, 5]  # and the reciprocal of each alpha_train
  train: 600
  validation: 120  # the paper gives no size
  test: 150
  replace: true  # 600 rows from 290 people
model: {name: google-bert/bert-base-uncased, max_length: 256}
training: {epochs: 20, batch_size: 10, learning_rate: 1e-5, warmup_steps: 50, clip_norm: 1.0}
methods:
  - kind: erm
  - kind: ecf
    mask_percent: [15, 25]
seeds: [0, 1, 2, 3, 4]
