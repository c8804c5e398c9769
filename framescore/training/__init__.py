"""Training with Lightning: base modules, DataModules, configs, repeated fits and fusion."""
