"""From a config to trained models: presets, the parser, repeated fits and fusion members."""
