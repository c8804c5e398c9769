# Arousal and valence from facial landmarks.
model:
  class_path: emotion.ContextRegressor
  init_args:
    source:
      class_path: emotion.FaceGeometry
    normalise_recordings: true  # one person's neutral face is another's smile
    limit_deviations: 4
    pca: 48  # the 316 values come from 98 coordinates, which move together
    context_seconds: [1, 3, 8]
    dct_coefficients: 3
    delay_seconds: learn
    ridge: [0.001, 0.01, 0.1, 1, 10]
    median_seconds: [0, 1, 3]
    rescale: true
