# Arousal and valence from speech as it arrives, for framescore.LiveScorer.
# The context is centred on the raters' delay, so at most half of it, 1 s, lies ahead.
extends: audio.yaml
model:
  init_args:
    source:
      class_path: emotion.LiveAcousticStatistics
      init_args: {window_seconds: 2}
    context_seconds: [1, 2]
    median_seconds: 0
