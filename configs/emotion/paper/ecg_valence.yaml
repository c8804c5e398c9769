# ECG for valence.
extends: ecg_arousal.yaml
model:
  init_args:
    dimensions: [valence]
