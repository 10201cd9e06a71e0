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

    /// Whether calls with only such effects may run side by side.
    pub fn only_reads(&self) -> bool {
        matches!(self, Self::Read { .. })
    }
}
