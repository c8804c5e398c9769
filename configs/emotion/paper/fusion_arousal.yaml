# Section 6: linear regression on the per-rater outputs of the audio and bottleneck systems.
# Add --model.options '{bottleneck_arousal: {model.extractor: model.ckpt}}'.
model:
  class_path: framescore.LateFusion
  init_args:
    members:
      audio_arousal: emotion/paper/audio_arousal
      bottleneck_arousal: emotion/paper/bottleneck_arousal
    cautious: false
    rescale: false
