# Arousal and valence from the texture of a face, in a video with landmarks or boxes.
model:
  class_path: emotion.ContextRegressor
  init_args:
    source:
      class_path: emotion.FaceAppearance
    normalise_recordings: true  # or the leading components would only tell people apart
    limit_deviations: 4
    pca: 84
    context_seconds: [1, 3, 8]
    dct_coefficients: 3
    delay_seconds: learn
    ridge: [0.001, 0.01, 0.1, 1, 10]
    median_seconds: [0, 1, 3]
    rescale: true
