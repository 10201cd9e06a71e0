//! What the caller's policy lets one call do. The tools enforce it.

use crate::{HostPattern, PathPattern};

/// The default is the safe one: the project alone, in the sandbox, with no network.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Grant {
    /// A file tool may write outside the project.
    pub outside_project: bool,
    pub confinement: Confinement,
    /// A sandboxed command gets the host's network, and may write the package managers' caches.
    pub network: bool,
    /// Files that neither a search nor a sandboxed command may read.
    pub unreadable: Vec<PathPattern>,
    /// Hosts that a redirect may lead to, besides the one that the call names.
    pub open_hosts: Vec<HostPattern>,
    /// Exceptions to `open_hosts`.
    pub closed_hosts: Vec<HostPattern>,
}

impl Grant {
    pub(crate) fn hides(&self, path: &std::path::Path) -> bool {
        self.unreadable.iter().any(|pattern| pattern.matches(path))
    }
}

/// How a command is held in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Confinement {
    /// In the sandbox, with the project read-only.
    ReadOnly,
    /// In the sandbox. If there is none to be had, the command does not run.
    #[default]
    Project,
    Unsandboxed,
}
