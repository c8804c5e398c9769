# Face geometry for valence (Table 3): the 948-474-3 network.
extends: geometry_arousal.yaml
model:
  init_args:
    dimensions: [valence]
    context_seconds: 0.12  # 3 frames
    dct_coefficients: null
    hidden_units: 474
data:
  batch_size: 256
trainer:
  max_epochs: 5
