# Both dimensions at once from bottleneck features (section 5).
extends: bottleneck_arousal.yaml
model:
  init_args:
    dimensions: [arousal, valence]
    context_seconds: 7.24  # 181 frames
    context_step: 4
    dct_coefficients: 30
    median_seconds: {arousal: 7.32, valence: 5.8}  # 183 and 145 frames
