# An overlay for the UCI chest accelerometer data. No header: index, x, y, z, activity.
data:
  tables:
    accel: {columns: [1, 2, 3], rate_hz: 52}
    labels: {columns: [4], rate_hz: 52, speaking: [6, 7], missing: [0]}
