# Dual Filter's 183 masks on open data, with ECF laid over as in the masking paper's figures.
extends: reviews_ecf.yaml
methods:
  - kind: erm
  - kind: dual_filter
    mask: [intersection, difference, union]
    top_percent: {start: 0, stop: 60, step: 1}
    percent_of: moved
  - kind: ecf
    mask_percent: 15
    percent_of: moved
