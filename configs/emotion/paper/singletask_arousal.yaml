# Table 2: arousal alone, with the multi-task system's settings.
extends: multitask.yaml
model:
  init_args:
    dimensions: [arousal]
