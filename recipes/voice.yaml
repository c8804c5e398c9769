# `voice-emotion`: the extractor, fine-tuned on the large model's scores and EmoDB's categories.
extends: emotion/voice
model:
  init_args:
    extractor: multilingual.ckpt
    categories: {neutral: {arousal: 0, valence: 0}}
data:
  init_args:
    corpus_weights: {emodb: 2, commonvoice: 1.5}
