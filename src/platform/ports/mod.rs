//! Ready-made ports, each behind the feature of its name.
