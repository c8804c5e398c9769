# The paper's section 3.1: Fisher vectors of one second of dense trajectories, and a linear SVM.
model:
  class_path: speechdet.FisherVectorSVM
  init_args:
    source: {crop_pixels: 100, track_length: 15}  # and Wang's static threshold
    components: 256
    normalisation: l2_power  # the order that the paper prints
    windows_per_person: 200
    costs: [0.0001, 0.001, 0.01, 0.1, 1]  # in this order a vector's length is 10 or so, not 1
trainer:
  max_epochs: 1
