//! The [`Tool`] trait and the built-in tools. Nothing here knows a model, a session or a terminal.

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
pub mod mcp;
mod output;
mod path_pattern;
mod sandbox;
mod search;
mod shell;
mod shell_settings;
mod threads;
#[doc(hidden)]
pub mod tls;
mod tool;
mod workspace;

pub use content::Content;
pub use context::ToolContext;
pub use effect::Effect;
#[doc(hidden)]
pub use files::save;
pub use files::{Edit, Ls, Read, SeenFiles, Write};
pub use grant::{Confinement, Grant};
pub use host_pattern::HostPattern;
pub use output::{ToolError, ToolOutput};
pub use path_pattern::PathPattern;
pub use search::{Find, Grep};
pub use shell::{Bash, Job, Shell};
pub use shell_settings::ShellSettings;
pub use tool::{AnyTool, Tool};
pub use workspace::Workspace;
