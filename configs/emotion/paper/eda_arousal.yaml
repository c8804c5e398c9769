# Skin conductance for arousal, with its context chosen on training folds.
extends: audio_valence.yaml
model:
  init_args:
    source:
      init_args: {role: features_eda, otherwise: {class_path: emotion.EdaFeatures}}
    dimensions: [arousal]
