# bios_dfl.yaml with DeBERTa v1.
extends: bios_dfl.yaml
model: {name: microsoft/deberta-base}
