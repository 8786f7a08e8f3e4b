# The masking paper's Figure 3: dementia detection for each gender, on the data as it is and balanced.
extends: dementia_ecf.yaml
split:
  kind: cross_validation
  folds: 5
  repeats: 3
  balance: [false, true]
methods:
  - kind: erm
seeds: [0]
