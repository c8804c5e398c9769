# The paper's audio system for arousal (Table 3). It reads the challenge's feature files if the
# manifest has them, and otherwise computes features of the same kind.
model:
  class_path: emotion.ContextRegressor
  init_args:
    source:
      class_path: emotion.FeatureTable
      init_args: {role: features_audio, otherwise: {class_path: emotion.AcousticStatistics}}
    dimensions: [arousal]
    raters: {arousal: {1: 1, 3: 1}, valence: {1: 1, 2: 1, 3: 1}}
    pca: 13
    context_seconds: 5.64  # 141 frames
    dct_coefficients: 20
    median_seconds: {arousal: 7, valence: 2}
