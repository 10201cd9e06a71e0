//! The one test binary. It drives the real executable, or the public library, against a scripted
//! HTTP server.

mod agent_loop;
mod command_line;
mod labs;
mod library;
mod support;
mod tui;
