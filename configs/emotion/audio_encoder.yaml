# Arousal and valence from the middle layers of a multilingual speech encoder.
# Needs the `transformers` extra. Add `--model.source.device cuda` for a GPU.
model:
  class_path: emotion.ContextRegressor
  init_args:
    source:
      class_path: emotion.SpeechEncoder
      init_args: {name: openai/whisper-small, layers: [4, 5, 6], window_seconds: 1}
    limit_deviations: 3
    pca: 256
    delay_seconds: learn
    context_seconds: [2, 4, 8, 16]
    dct_coefficients: 3
    ridge: [0.01, 0.1, 0.3, 1, 3, 10, 30]
    median_seconds: [0, 2, 4, 6]
    rescale: true
    saturate: true
