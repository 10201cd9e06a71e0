//! The Linux sandbox. Namespaces and mounts decide what a command sees; Landlock, seccomp and the
//! loss of capabilities keep it from changing that.

mod caches;
mod cell;
mod git;
mod holder;
mod layout;
mod mounts;
mod restrictions;

use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

pub(crate) use cell::Cell;

use super::{Kept, Report};
use crate::threads::lock;
use crate::{Grant, ShellSettings, Workspace};
use holder::{Holder, SHARED_MEMORY};
use layout::{Layout, Places};

/// One session's sandbox.
pub(crate) struct Sandbox {
    places: Places,
    holder: Mutex<Arc<Holder>>,
}

impl Sandbox {
    /// Fails with the reason unless `trial`, a command that does nothing, really runs in it.
    pub(crate) fn start(
        workspace: &Workspace,
        settings: &ShellSettings,
        trial: Command,
    ) -> Result<Self, String> {
        restrictions::check_kernel()?;
        let places = Places::new(workspace, settings);
        let holder = Holder::start(places.own_shared_memory()).map_err(|error| {
            format!("user namespaces are turned off or restricted here: {error}")
        })?;
        let sandbox = Self { places, holder: Mutex::new(Arc::new(holder)) };
        sandbox.try_out(trial).map_err(|error| format!("a trial command failed: {error}"))?;
        Ok(sandbox)
    }

    fn try_out(&self, mut command: Command) -> io::Result<()> {
        // With no variables the shell loads no file of the user's, which could take any time.
        command.env_clear();
        let cell = Cell::new(self.holder()?, Layout::default(), Path::new("/"), false)?;
        let (line, keepers_end) = UnixStream::pair()?;
        let mut kept = Kept::spawn(command, Some(cell), keepers_end)?;
        let report = Report::read(&line);
        kept.keeper.wait()?;
        let status = report?.status;
        if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
    }

    /// All that confines one command. It looks at the disk, and adds to the command's environment.
    pub(crate) fn cell(&self, grant: &Grant, command: &mut Command) -> io::Result<Cell> {
        if self.places.own_shared_memory() {
            // The user's own is read-only here, and its sockets are out of reach.
            command.env("XDG_RUNTIME_DIR", SHARED_MEMORY);
            if !grant.network {
                command.envs(caches::stand_ins(Path::new(SHARED_MEMORY)));
            }
        }
        let cwd = command.get_current_dir().unwrap_or(Path::new("/"));
        Cell::new(self.holder()?, self.places.layout(grant), cwd, grant.network)
    }

    /// A holder that was killed from outside is replaced.
    fn holder(&self) -> io::Result<Arc<Holder>> {
        let mut holder = lock(&self.holder);
        if !holder.is_alive() {
            *holder = Arc::new(Holder::start(self.places.own_shared_memory())?);
        }
        Ok(holder.clone())
    }
}
