# Face appearance for valence (Table 3).
extends: appearance_arousal.yaml
model:
  init_args:
    dimensions: [valence]
    pca: 70
    context_seconds: 1.2  # 30 frames
    context_step: 2
    dct_coefficients: 3
