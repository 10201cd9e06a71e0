//! The [`Tool`] trait and the built-in tools. Nothing here knows a model, a session or a terminal.

#![warn(missing_docs)]

mod arguments;
#[cfg(feature = "assistant")]
pub mod assistant;
mod content;
mod context;
mod effect;
mod files;
mod grant;
mod host_pattern;
#[doc(hidden)]
pub mod internal;
mod mcp;
mod output;
mod path_pattern;
mod sandbox;
mod search;
mod shell;
mod shell_settings;
mod threads;
mod tls;
mod tool;
mod workspace;

pub use content::Content;
pub use context::ToolContext;
pub use effect::Effect;
pub use files::{Edit, Ls, Read, Write};
pub use grant::{Confinement, Grant};
pub use host_pattern::HostPattern;
pub use output::{ToolError, ToolOutput};
pub use search::{Find, Grep};
pub use shell::{Bash, Job, Shell};
pub use shell_settings::ShellSettings;
pub use tool::{AnyTool, Tool};
pub use workspace::Workspace;
