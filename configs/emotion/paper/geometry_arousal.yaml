# Face geometry for arousal, with its context chosen on training folds.
extends: audio_valence.yaml
model:
  init_args:
    source:
      init_args: {role: features_video_geometric, otherwise: {class_path: emotion.FaceGeometry}}
    dimensions: [arousal]
