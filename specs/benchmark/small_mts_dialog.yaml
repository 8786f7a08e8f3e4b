# The open benchmark (docs/benchmark.md): a clinical note's section, by whether the text is spoken or written.
# Data: MTS-Dialog (Ben Abacha, Yim, Fan and Lin 2023). CC BY 4.0.
extends: small_reviews.yaml
data:
  kind: mts_dialog
  keep: {section_header: [FAM/SOCHX, GENHX]}
split: {train: 192, validation: 72, test: 240}
