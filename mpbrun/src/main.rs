//! The `mpbrun` command.

fn main() {}
