# Speaking from acceleration as it arrives, for framescore.LiveScorer.
extends: accel.yaml
model:
  init_args:
    source:
      class_path: speechdet.LiveAcceleration
