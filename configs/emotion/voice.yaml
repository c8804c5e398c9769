# The shipped extractor, fine-tuned on rated clips or segments, as `voice-emotion` was.
model:
  class_path: emotion.PooledRegressor
  init_args:
    extractor: multilingual
data:
  class_path: framescore.WindowData
  init_args:
    batch_size: 16
trainer:
  max_epochs: 5
