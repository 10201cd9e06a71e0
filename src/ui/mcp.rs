//! The command line of `agent mcp`.

use super::report::table;
use super::{Failure, tell, tell_notices};
use crate::app::{Flags, mcp_edit};

#[derive(clap::Subcommand)]
pub(crate) enum Mcp {
    /// Add a server to your config.toml
    Add(mcp_edit::NewServer),
    /// List the configured servers, without starting them
    List,
    /// Remove a server from your config.toml
    Remove { name: String },
}

impl Mcp {
    pub(super) fn run(self, flags: &Flags) -> Result<(), Failure> {
        match self {
            Self::Add(server) => tell(&mcp_edit::add(&server)?),
            Self::Remove { name } => tell(&mcp_edit::remove(&name)?),
            Self::List => {
                let mut notices = Vec::new();
                let rows = mcp_edit::list(flags, &mut notices);
                tell_notices(&notices);
                match rows? {
                    rows if rows.is_empty() => tell("No MCP servers. See: agent mcp add --help"),
                    rows => table(&["NAME", "FROM", "SERVER"], rows)?,
                }
            }
        }
        Ok(())
    }
}
