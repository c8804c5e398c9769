# Arousal and valence from one ECG lead.
model:
  class_path: emotion.ContextRegressor
  init_args:
    source:
      class_path: emotion.EcgFeatures
      init_args: {rate_hz: 5}
    normalise_recordings: true  # resting rate and waveform differ more between people than moods
    limit_deviations: 3
    context_seconds: [2, 6, 15, 40]
    dct_coefficients: 3
    delay_seconds: learn
    ridge: [0.001, 0.01, 0.1, 1, 10]
    median_seconds: [0, 2, 6]
    rescale: true
