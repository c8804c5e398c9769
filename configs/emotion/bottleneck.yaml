# The stacked bottleneck extractor at the paper's size, trained on `audio` with `phones`.
model:
  class_path: emotion.StackedBottleneck
  init_args:
    hidden_units: 1500
    bottleneck_units: 80
    pitch: true
    states: 1
    joint_share: 0.0
data:
  class_path: emotion.PhoneData
  init_args:
    batch_size: 256
    augmentation: 1.0
    validation_share: 0.05
trainer:
  max_epochs: 20  # half of them for each stage
  check_val_every_n_epoch: 5
