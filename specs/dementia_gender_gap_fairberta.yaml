# The masking paper's Figure S1, bottom.
extends: dementia_gender_gap.yaml
model: {name: facebook/FairBERTa}
