//! The core of the `agent` coding agent.

mod core;
pub mod model;

pub use agent_tools as tools;
pub use crate::core::*;
