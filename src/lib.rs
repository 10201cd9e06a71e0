//! The core of the `agent` coding agent.

pub mod model;
