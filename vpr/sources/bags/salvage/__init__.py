"""Our own readers, for the files that `rosbags` cannot read: cut short, damaged, or with no fit index."""
