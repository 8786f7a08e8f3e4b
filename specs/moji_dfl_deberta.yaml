# moji_dfl.yaml with DeBERTa v1.
extends: moji_dfl.yaml
model: {name: microsoft/deberta-base}
