# ECG for arousal, with its context chosen on training folds.
extends: audio_valence.yaml
model:
  init_args:
    source:
      init_args: {role: features_ecg, otherwise: {class_path: emotion.EcgFeatures}}
    dimensions: [arousal]
