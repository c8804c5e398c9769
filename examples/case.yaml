# An overlay for the CASE data: time_ms, gsr, video, valence, arousal.
data:
  tables:
    eda: {columns: [gsr]}
    ecg: {time_column: daqtime, time_unit: ms}
