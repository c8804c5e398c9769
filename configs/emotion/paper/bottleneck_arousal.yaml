# Bottleneck features for arousal (Table 3). Add --model.extractor model.ckpt.
extends: audio_arousal.yaml
model:
  init_args:
    source: null
    pca: null
    context_seconds: 6.44  # 161 frames
    dct_coefficients: 7
