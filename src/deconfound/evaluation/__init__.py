"""Metrics, selection and significance: arrays in, tables out."""
