# Audio for valence. The paper gives no context, so it is chosen on training folds.
extends: audio_arousal.yaml
model:
  init_args:
    dimensions: [valence]
    pca: null
    context_seconds: [1.24, 3.24, 5.64]
    dct_coefficients: 3
