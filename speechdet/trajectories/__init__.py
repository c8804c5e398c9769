"""Dense trajectories (Wang et al., CVPR 2011)."""
