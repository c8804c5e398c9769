# The paper's section 3.2, with the layer sizes and training of its first author's later model.
model:
  class_path: speechdet.AccelCNN
  init_args:
    source: {rate_hz: 20, scale: axis}
    window_seconds: 3.0
    span_seconds: 1.0
    hop_seconds: 1.0
    compress_above: null
    dropout: 0.5
    posture: false
    rotate: 0
    gain: 0.0
optimizer:
  class_path: torch.optim.SGD
  init_args: {lr: 0.01, momentum: 0.9}
data:
  batch_size: 64
trainer:
  max_epochs: 30
  callbacks:
    - class_path: framescore.StopAtBest
      init_args: {monitor: val/auc_subject_mean, patience: 5}
