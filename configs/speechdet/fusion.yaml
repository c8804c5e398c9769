# Speaking from acceleration and video.
model:
  class_path: framescore.LateFusion
  init_args:
    members:
      accel: speechdet/accel
      video: speechdet/video
