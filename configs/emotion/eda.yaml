# Arousal and valence from skin conductance.
model:
  class_path: emotion.ContextRegressor
  init_args:
    source:
      class_path: emotion.EdaFeatures
      init_args: {rate_hz: 5, excursion_seconds: [20, 60, 240]}
    normalise_recordings: true  # conductance differs tenfold between people
    limit_deviations: 6
    context_seconds: [4, 15, 60, 180]
    dct_coefficients: 9
    ridge: [0.003, 0.03, 0.3, 3]
    median_seconds: [0, 2, 6]
    rescale: true
