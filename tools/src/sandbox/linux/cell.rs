//! One command's confinement: prepared in the agent, then entered by the forked process.

use std::ffi::CStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::process::{WaitOptions, waitpid};

use super::holder::Holder;
use super::layout::Layout;
use super::mounts::Mounts;
use super::restrictions::Restrictions;
use crate::sandbox::forked::Forked;

pub(crate) struct Cell {
    holder: Arc<Holder>,
    host_network: bool,
    mounts: Mounts,
    restrictions: Restrictions,
    hidden: Vec<PathBuf>,
}

impl Cell {
    pub(super) fn new(
        holder: Arc<Holder>,
        layout: Layout,
        cwd: &Path,
        host_network: bool,
    ) -> io::Result<Self> {
        let mounts = Mounts::new(&layout, cwd)?;
        let restrictions =
            Restrictions::new(&layout, holder.shared_memory.as_deref(), host_network)?;
        Ok(Self { holder, host_network, mounts, restrictions, hidden: layout.hidden })
    }

    pub(crate) fn hidden(&self) -> &[PathBuf] {
        &self.hidden
    }

    /// Returns in a child that is inside the namespaces. The caller stays outside, only to reap it.
    pub(crate) fn enter(&mut self, forked: &Forked) -> io::Result<()> {
        step(forked, &[c"join the namespaces"], self.holder.join(forked, self.host_network))?;
        if let Some(inside) = forked.fork()? {
            forked.close_from(0);
            let _ = waitpid(Some(inside), WaitOptions::empty());
            forked.exit(0);
        }
        self.mounts.apply(forked)
    }

    /// The last step before the shell starts. The keeper stays free of it, and so out of its reach.
    pub(crate) fn lock(&self, forked: &Forked) -> io::Result<()> {
        self.restrictions.apply(forked)
    }
}

/// Names a step that failed on stderr, where the agent looks for it.
pub(super) fn step<T>(_: &Forked, name: &[&CStr], result: io::Result<T>) -> io::Result<T> {
    result.inspect_err(|_| {
        for part in name {
            let _ = rustix::io::write(rustix::stdio::stderr(), part.to_bytes());
        }
    })
}
