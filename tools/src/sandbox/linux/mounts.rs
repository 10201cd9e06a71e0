//! Builds a command's view of the files: a list of mounts, made in a namespace of its own.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::CWD;
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount, mount_bind,
    mount_change, move_mount, open_tree,
};

use super::cell::step;
use super::layout::{Access, Layout};
use crate::sandbox::forked::Forked;

/// No other device can be opened: a disk's would give root every hidden file.
const DEVICES: [&CStr; 6] =
    [c"/dev/null", c"/dev/zero", c"/dev/full", c"/dev/random", c"/dev/urandom", c"/dev/tty"];

pub(super) struct Mounts {
    root_is_writable: bool,
    layers: Vec<Layer>,
    pinned: Vec<CString>,
    hidden: Vec<(CString, bool)>,
    cwd: CString,
}

struct Layer {
    path: CString,
    access: Access,
    /// Of a writable one, taken before everything is made read-only.
    copy: Option<OwnedFd>,
}

impl Mounts {
    pub(super) fn new(layout: &Layout, cwd: &Path) -> io::Result<Self> {
        if layout.hidden.iter().any(|path| path.parent().is_none()) {
            // A mount on `/` would cover nothing.
            return Err(io::Error::other("a rule forbids reading any file"));
        }
        let name = |path: &Path| io::Result::Ok(CString::new(path.as_os_str().as_bytes())?);
        let layers = (layout.layers.iter().filter(|(path, _)| path.parent().is_some()))
            .map(|(path, &access)| Ok(Layer { path: name(path)?, access, copy: None }));
        let hidden = layout.hidden.iter().map(|path| Ok((name(path)?, path.is_dir())));
        Ok(Self {
            root_is_writable: layout.access(Path::new("/")) == Access::Writable,
            layers: layers.collect::<io::Result<_>>()?,
            pinned: layout.pinned.iter().map(|path| name(path)).collect::<io::Result<_>>()?,
            hidden: hidden.collect::<io::Result<_>>()?,
            cwd: name(cwd)?,
        })
    }

    pub(super) fn apply(&mut self, forked: &Forked) -> io::Result<()> {
        step(forked, &[c"make a mount namespace"], detach(forked))?;
        for layer in self.layers.iter_mut().filter(|layer| layer.access == Access::Writable) {
            layer.copy = Some(step(forked, &[c"open ", &layer.path], copy(&layer.path))?);
        }
        // A mount point cannot be renamed, even one that is covered. These are about to be, by the
        // copies above, so they make no border that `mv` or `ln` could not cross.
        for path in &self.pinned {
            step(forked, &[c"pin ", path], unless_gone(mount_on_itself(path)))?;
        }
        if !self.root_is_writable {
            let frozen = forked.mount_flags(c"/", MOUNT_ATTR_RDONLY, 0);
            step(forked, &[c"make the files read-only"], frozen)?;
        }
        for Layer { path, copy, .. } in &mut self.layers {
            let mounted = match copy.take() {
                Some(copy) => attach(copy, path),
                None => unless_gone(
                    mount_on_itself(path)
                        .and_then(|()| forked.mount_flags(path, MOUNT_ATTR_RDONLY, 0)),
                ),
            };
            step(forked, &[c"mount ", path], mounted)?;
        }
        let sealed =
            MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        step(
            forked,
            &[c"mount /proc"],
            mount(c"proc", c"/proc", c"proc", sealed, None).map_err(Into::into),
        )?;
        for (path, is_folder) in &self.hidden {
            // A device that cannot be opened refuses root too, and git never commits it as empty.
            let covered = match is_folder {
                true => mount(c"tmpfs", &**path, c"tmpfs", sealed, c"mode=000"),
                false => mount_bind(c"/dev/null", &**path),
            };
            step(forked, &[c"hide ", path], unless_gone(covered.map_err(Into::into)))?;
        }
        step(forked, &[c"set up /dev"], allow_devices(forked))?;
        // The old working directory lies under the new mounts.
        step(
            forked,
            &[c"enter ", &self.cwd],
            rustix::process::chdir(&*self.cwd).map_err(Into::into),
        )
    }
}

fn detach(forked: &Forked) -> io::Result<()> {
    forked.own_mounts()?;
    mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    forked.mount_flags(c"/", MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID, 0)
}

fn allow_devices(forked: &Forked) -> io::Result<()> {
    for device in DEVICES {
        unless_gone(
            mount_on_itself(device).and_then(|()| forked.mount_flags(device, 0, MOUNT_ATTR_NODEV)),
        )?;
    }
    // Terminals of its own, for tests that need one. The user's are not among them.
    let terminals = mount(c"devpts", c"/dev/pts", c"devpts", MountFlags::NOSUID, c"ptmxmode=666");
    unless_gone(
        terminals.and_then(|()| mount_bind(c"/dev/pts/ptmx", c"/dev/ptmx")).map_err(Into::into),
    )
}

/// The mounts from `path` down, attached nowhere. Of a link, the link itself.
fn copy(path: &CStr) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    Ok(open_tree(CWD, path, flags)?)
}

fn attach(copy: OwnedFd, path: &CStr) -> io::Result<()> {
    Ok(move_mount(copy, c"", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn mount_on_itself(path: &CStr) -> io::Result<()> {
    attach(copy(path)?, path)
}

/// What has been removed since the list was made needs no guard.
fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    result
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
