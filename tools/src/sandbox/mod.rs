//! What holds a command in: a keeper that ends its whole tree, and on Linux the sandbox.

mod forked;
mod keeper;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod unsupported;

pub(crate) use keeper::{Kept, Report, spawn_with_input};
#[cfg(target_os = "linux")]
pub(crate) use linux::{Cell, Sandbox};
#[cfg(not(target_os = "linux"))]
pub(crate) use unsupported::{Cell, Sandbox};
