"""From a source to a corpus, and from a corpus to splits."""
