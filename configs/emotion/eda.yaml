# Arousal and valence from skin conductance.
model:
  class_path: emotion.ContextRegressor
  init_args:
    source:
      class_path: emotion.EdaFeatures
      init_args: {rate_hz: 5}
    normalise_recordings: true  # conductance differs tenfold between people
    limit_deviations: 3
    context_seconds: [4, 10, 30, 60]
    dct_coefficients: 5
    ridge: [0.001, 0.01, 0.1, 1, 10]
    median_seconds: [0, 2, 6]
    rescale: true
