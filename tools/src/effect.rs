//! What a call will do, stated before it runs.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// One thing that a call does. Paths are absolute, with links resolved.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Effect {
    #[non_exhaustive]
    Read { path: PathBuf },
    #[non_exhaustive]
    Write { path: PathBuf },
    /// A shell command.
    #[non_exhaustive]
    Command {
        command: String,
        /// It asks for the host's network.
        network: bool,
        /// It asks to run outside the sandbox.
        unsandboxed: bool,
        /// Why this machine has no sandbox to run it in.
        #[serde(default, rename = "noSandbox", skip_serializing_if = "Option::is_none")]
        no_sandbox: Option<String>,
    },
    /// It reads from a host on the web.
    #[non_exhaustive]
    Fetch { host: String },
    /// It sends a message to people, which cannot be taken back.
    #[non_exhaustive]
    Send { channel: String },
    /// It hands work to another agent, whose own calls are judged one by one.
    Delegate,
    /// The tool does not say, so it may do anything.
    Unknown,
}

impl Effect {
    pub fn read(path: impl Into<PathBuf>) -> Self {
        Self::Read { path: path.into() }
    }

    pub fn write(path: impl Into<PathBuf>) -> Self {
        Self::Write { path: path.into() }
    }

    pub fn fetch(host: impl Into<String>) -> Self {
        Self::Fetch { host: host.into() }
    }

    pub fn send(channel: impl Into<String>) -> Self {
        Self::Send { channel: channel.into() }
    }

    /// Whether calls with only such effects may run side by side.
    pub fn only_reads(&self) -> bool {
        matches!(self, Self::Read { .. } | Self::Fetch { .. })
    }
}
