# Skin conductance for valence.
extends: eda_arousal.yaml
model:
  init_args:
    dimensions: [valence]
