//! The `nyl` command: arguments in, text out.

fn main() {}
