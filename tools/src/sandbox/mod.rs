//! What holds a command in: a keeper that ends its whole tree.

mod forked;
mod keeper;
mod unsupported;

pub(crate) use keeper::{Kept, Report};
pub(crate) use unsupported::{Cell, Sandbox};
