# The CNN with a sequence model over its windows, for conversations in which turns last seconds.
extends: accel.yaml
model:
  init_args:
    context_seconds: 8
data:
  batch_size: 2  # sequences of 16 scores
