# The masking paper's Figure S1, top.
extends: dementia_gender_gap.yaml
model: {name: FacebookAI/roberta-base}
