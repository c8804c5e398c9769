# Bottleneck features for valence, with the context chosen on training folds.
extends: bottleneck_arousal.yaml
model:
  init_args:
    dimensions: [valence]
    context_seconds: [3.24, 6.44]
    dct_coefficients: 30
