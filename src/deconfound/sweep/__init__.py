"""From a study to trials, and from trials to stored predictions."""
