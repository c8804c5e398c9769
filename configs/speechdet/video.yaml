# Speaking from video: Fisher vectors of motion over 5 s of context, fine-tuned end to end.
model:
  class_path: speechdet.FisherVectorSVM
  init_args:
    source: {static_pixels: 0.3}  # Wang's 1.73 drops nearly all speech motion at 100x100
    cells: [[-0.25, 0.25], [-0.5, 0.5], [-1.5, 0], [0, 1.5], [-2.5, 2.5]]
    appearance: false  # motion alone carries over better to other people and framings
    mirror: true
    pca_dimensions: 80
    components: 32
    normalisation: power_l2
    rate_weight: 0.7
    mixture_tracks: 25000
    train_hop_seconds: 0.5
    windows_per_person: 200
    costs: [0.01, 0.1, 1, 10]
    learning_rate: 0.003
data:
  batch_size: 32
trainer:
  max_epochs: 1
