# Arousal and valence from skin conductance.
model:
  class_path: emotion.ContextRegressor
  init_args:
    source:
      class_path: emotion.EdaFeatures
      init_args: {rate_hz: 5, with_deltas: false, excursion_seconds: [10, 30, 90, 240, 600]}
    normalise_recordings: true  # conductance differs tenfold between people
    limit_deviations: 6
    context_seconds: [4, 15, 60, 180]
    dct_coefficients: 9
    ridge: [0.003, 0.01, 0.1, 1, 3]
    median_seconds: [0, 2, 6]
    rescale: true
