# The open benchmark (docs/benchmark.md): three classes by four sources. In training each source favours one sentiment.
extends: small_reviews.yaml
data: {sources: [movie, product, tweet, editorial], neutral: true}
split:
  favours: {negative: movie, positive: [product, tweet], neutral: editorial}
  train: 384
  validation: 144
  test: 480
