# Arousal and valence from speech, with nothing pretrained.
# `--model.extractor model.ckpt` adds the features of a bottleneck network.
model:
  class_path: emotion.ContextRegressor
  init_args:
    source:
      class_path: emotion.AcousticStatistics
      init_args: {window_seconds: 2}
    limit_deviations: 3
    gated: true
    delay_seconds: learn
    context_seconds: [2, 4, 8, 16]
    dct_coefficients: 3
    ridge: [0.01, 0.1, 0.3, 1, 3, 10, 30]
    median_seconds: [0, 2, 4, 6]
    rescale: true
    saturate: true
    trees: 100
