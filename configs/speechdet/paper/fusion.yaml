# The paper's section 3.3: unregularised logistic regression on the two systems' scores.
model:
  class_path: framescore.LateFusion
  init_args:
    members:
      accel: speechdet/paper/accel
      video: speechdet/paper/video
