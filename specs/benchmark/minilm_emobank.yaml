# The open benchmark (docs/benchmark.md): small_emobank.yaml's data, with minilm_reviews.yaml's model and methods.
# Data: EmoBank (Buechel and Hahn 2017), rated by its crowd workers. CC BY-SA 4.0.
extends: minilm_reviews.yaml
data:
  kind: emobank
  keep: {genre: [fiction, headlines]}
  unit: null
split: {train: 288, validation: 84, test: 180}
