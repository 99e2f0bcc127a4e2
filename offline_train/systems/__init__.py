"""Everything that can be trained, each behind the interface in `training.system`."""
