# The open benchmark (docs/benchmark.md): what a negotiator needs most, by gender, which the text barely shows.
# Data: CaSiNo (Chawla et al. 2021), written by its crowd workers. CC BY 4.0.
extends: small_reviews.yaml
data: {kind: casino}
split: {train: 224, validation: 96, test: 288}
