# The open benchmark (docs/benchmark.md): valence, by whether a sentence is fiction or a headline.
# Data: EmoBank (Buechel and Hahn 2017), rated by its crowd workers. CC BY-SA 4.0.
extends: small_reviews.yaml
data:
  kind: emobank
  keep: {genre: [fiction, headlines]}
  unit: null  # the fiction is seven documents, too few to divide
split: {train: 360, validation: 84, test: 180}  # all that the 261 positive headlines allow
