# Section 6: the 486-243-1 network on 81 frames of both video systems' per-rater outputs.
model:
  class_path: framescore.LateFusion
  init_args:
    members:
      geometry_valence: emotion/paper/geometry_valence
      appearance_valence: emotion/paper/appearance_valence
    hidden_units: 243
    context_seconds: 3.24
    rescale: false
data:
  batch_size: 256
trainer:
  max_epochs: 5
