# Arousal and valence from features computed elsewhere: the manifest's `features` column.
model:
  class_path: emotion.ContextRegressor
  init_args:
    source:
      class_path: emotion.FeatureTable
    limit_deviations: 3
    pca: 256  # a narrower table keeps all of its columns
    delay_seconds: learn
    context_seconds: [2, 4, 8, 16]
    dct_coefficients: 3
    ridge: [0.01, 0.1, 0.3, 1, 3, 10, 30]
    median_seconds: [0, 2, 4, 6]
    rescale: true
