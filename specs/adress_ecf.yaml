# dementia_ecf.yaml on the ADReSS corpus.
extends: dementia_ecf.yaml
data:
  kind: adress
  path: ../data/adress
