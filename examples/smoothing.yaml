extends: quickstart
plugins: [smoothing.py]
methods:
  - kind: smoothing
    epsilon: [0.2, 0.6]
