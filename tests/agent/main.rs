//! The one test binary. It drives the real executable, or the public library, against a scripted
//! HTTP server.

mod agent_loop;
mod command_line;
mod file_changes;
mod file_reading;
mod labs;
mod library;
#[cfg(feature = "local")]
mod local_model;
mod permissions;
mod support;
mod tui;
