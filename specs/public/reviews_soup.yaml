# adjusted_soup against ERM over ten seeds, none of which was used to design it.
extends: reviews_ecf.yaml
split:
  alpha_train: [1, 5]
methods:
  - kind: erm
  - kind: adjusted_soup
seeds: {start: 0, stop: 9}
