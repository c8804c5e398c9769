# For comparison: the recipe of `voice-emotion`, with acoustic statistics in the extractor's place.
extends: voice.yaml
model:
  init_args:
    extractor: null
    source:
      class_path: emotion.AcousticStatistics
      init_args: {window_seconds: 2}
    hidden_units: 384
