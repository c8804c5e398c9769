# `voice-emotion-large`: a linear head on the fourth layer of whisper-small.
model:
  class_path: emotion.PooledRegressor
  init_args:
    source:
      class_path: emotion.SpeechEncoder
      init_args: {name: openai/whisper-small, layers: 4, window_seconds: 0}
    categories: {neutral: {arousal: 0, valence: 0}}
    ridge: 0.05
    learning_rate: 0.003
data:
  class_path: framescore.WindowData
  init_args:
    batch_size: 32
    corpus_weights: {emodb: 1.5, commonvoice: 0.3}
trainer:
  max_epochs: 6
