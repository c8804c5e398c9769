# The stacked bottleneck extractor, trained on `audio` alone to predict a speech encoder's frames.
# Needs the `transformers` extra. This is how `multilingual` was made.
model:
  class_path: emotion.DistilledBottleneck
  init_args:
    teacher:
      class_path: emotion.SpeechEncoder
      init_args: {name: openai/whisper-small, layers: 4, window_seconds: 0}
    hidden_units: 384
    bottleneck_units: 128
    wideband: true
data:
  class_path: framescore.WindowData
  init_args:
    batch_size: 12
    validation_share: 0.05
trainer:
  max_epochs: 14
  check_val_every_n_epoch: 7
