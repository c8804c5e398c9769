# Speaking from acceleration: the paper's CNN, made indifferent to how the badge hangs, and a forest.
model:
  class_path: speechdet.AccelCNN
  init_args:
    window_seconds: 3.0
    span_seconds: 1.0
    hop_seconds: 1.0
    trees: 100
data:
  batch_size: 64
trainer:
  max_epochs: 12
