//! The `Tool` trait and the built-in tools. Nothing here knows a model, a session or a terminal.

mod content;

pub use content::Content;
