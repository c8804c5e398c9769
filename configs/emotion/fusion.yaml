# Arousal and valence from whichever of these the manifest has.
model:
  class_path: framescore.LateFusion
  init_args:
    members:
      audio: emotion/audio
      features*: emotion/features  # `features` and each `features_<name>`
      ecg: emotion/ecg
      eda: emotion/eda
      face_geometry: emotion/face_geometry
      face_appearance: emotion/face_appearance
