"""The classifier, its named weight matrices, and the one training loop."""
