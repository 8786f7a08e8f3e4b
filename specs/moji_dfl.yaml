# The focal-loss paper on Moji, with BERT: Table 1a, and Figures 2 and 4.
extends: bios_dfl.yaml
data:
  kind: moji
  path: ../data/moji
split:
  rows: 100000
  alpha_train: 4  # the paper gives no skew; 80:20 is the usual one
