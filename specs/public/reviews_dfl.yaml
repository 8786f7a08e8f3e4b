# The focal-loss paper's methods and grids on open data.
extends: reviews_ecf.yaml
split:
  alpha_train: 5
methods:
  - kind: erm
  - kind: inlp
  - kind: rlace
  - kind: dfl
    name: dfl_confounder
    detector: confounder
    gamma: [1, 2, 4, 8, 16]
    temperature: [1, 2, 4, 8]
  - kind: dfl
    name: dfl_success
    detector: success
    gamma: [1, 2, 4, 8, 16]
    temperature: [1, 2, 4, 8]
  - kind: dfl  # the paper's "no demog+": the same fits, chosen with z on validation
    name: dfl_success_dto
    detector: success
    gamma: [1, 2, 4, 8, 16]
    temperature: [1, 2, 4, 8]
    select: {kind: dto}
  - kind: dfl
    name: dfl_control
    detector: control
    gamma: [1, 2, 4, 8, 16]
    temperature: 1
