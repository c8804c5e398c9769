# Speaking from faces, which are found in the video: the mouth's motion, with the head's taken out.
model:
  class_path: speechdet.MouthCNN
data:
  batch_size: 32
trainer:
  max_epochs: 20
