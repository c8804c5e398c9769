# Table 2: valence alone, with the multi-task system's settings.
extends: multitask.yaml
model:
  init_args:
    dimensions: [valence]
