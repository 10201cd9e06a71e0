//! The holder: the first process of the namespaces that a session's commands share. They thus see
//! each other's servers and processes, and when it ends the kernel kills them all.

use std::fs;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::mount::{MountFlags, mount};
use rustix::process::{
    self, DumpableBehavior, Pid, PidfdFlags, WaitId, WaitIdOptions, WaitOptions,
};
use rustix::stdio::{dup2_stdin, stdin};
use rustix::thread::{ThreadNameSpaceType as Kind, UnshareFlags, move_into_thread_name_spaces};

use crate::sandbox::forked::Forked;
use crate::sandbox::keeper::{GRACE, RECHECK};

pub(super) const SHARED_MEMORY: &str = "/dev/shm";

pub(super) struct Holder {
    process: OwnedFd,
    /// The holder ends when this closes.
    line: UnixStream,
    /// The session's own `/dev/shm`, as the agent reaches it.
    pub(super) shared_memory: Option<PathBuf>,
}

impl Holder {
    pub(super) fn start(own_shared_memory: bool) -> io::Result<Self> {
        let (line, its_end) = UnixStream::pair()?;
        let namespaces = UnshareFlags::NEWUSER
            | UnshareFlags::NEWNS
            | UnshareFlags::NEWPID
            | UnshareFlags::NEWNET
            | UnshareFlags::NEWIPC;
        let pid = Forked::in_namespaces(namespaces, |forked| {
            let ready = prepare(forked, &its_end, own_shared_memory);
            let errno = ready.err().map_or(0, |error| error.raw_os_error().unwrap_or(libc::EIO));
            if rustix::io::write(stdin(), &[errno as u8]).is_ok() && errno == 0 {
                hold(forked);
            }
        })?;
        drop(its_end);
        let holder = Self {
            process: process::pidfd_open(pid, PidfdFlags::empty())?,
            line,
            shared_memory: own_shared_memory
                .then(|| format!("/proc/{pid}/root{SHARED_MEMORY}").into()),
        };
        holder.await_step()?;
        map_ids(pid)?;
        (&holder.line).write_all(&[0])?;
        holder.await_step()?;
        Ok(holder)
    }

    fn await_step(&self) -> io::Result<()> {
        let mut errno = [0];
        (&self.line).read_exact(&mut errno)?;
        if errno == [0] { Ok(()) } else { Err(io::Error::from_raw_os_error(errno[0].into())) }
    }

    pub(super) fn is_alive(&self) -> bool {
        poll(&mut [PollFd::new(&self.line, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
    }

    /// Of the process namespace, only the caller's later children become members.
    pub(super) fn join(&self, _: &Forked, host_network: bool) -> io::Result<()> {
        let mut kinds =
            Kind::USER | Kind::MOUNT | Kind::PROCESS_ID | Kind::INTER_PROCESS_COMMUNICATION;
        kinds.set(Kind::NETWORK, !host_network);
        Ok(move_into_thread_name_spaces(self.process.as_fd(), kinds)?)
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        let _ = self.line.shutdown(Shutdown::Both);
        // It takes a moment to end, and would stay as a zombie in a program that goes on.
        if let Ok(process) = self.process.try_clone() {
            let reap = move || {
                process::waitid(WaitId::PidFd(process.as_fd()), WaitIdOptions::EXITED).is_ok()
            };
            let _ = std::thread::Builder::new().spawn(reap);
        }
    }
}

/// Ids mean the same inside as outside. Root keeps them all, to work on other users' files.
fn map_ids(holder: Pid) -> io::Result<()> {
    let write = |file: &str, text: &str| fs::write(format!("/proc/{holder}/{file}"), text);
    let map_all = |file: &str| {
        let own = fs::read_to_string(format!("/proc/self/{file}"))?;
        let ranges = own.lines().filter_map(|line| {
            let mut numbers = line.split_whitespace();
            Some(format!("{0} {0} {1}\n", numbers.next()?, numbers.nth(1)?))
        });
        write(file, &ranges.collect::<String>())
    };
    let (user, group) = (process::geteuid(), process::getegid());
    for (file, id) in [("uid_map", user.as_raw()), ("gid_map", group.as_raw())] {
        if !user.is_root() || map_all(file).is_err() {
            write("setgroups", "deny")?;
            write(file, &format!("{id} {id} 1"))?;
        }
    }
    Ok(())
}

fn prepare(forked: &Forked, line: &UnixStream, own_shared_memory: bool) -> io::Result<()> {
    forked.block_signals(true);
    forked.become_anonymous();
    dup2_stdin(line)?;
    forked.close_from(1);
    process::setsid()?;
    process::chdir(c"/")?;
    // Or the agent could neither map its ids nor join it.
    process::set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    rustix::io::write(stdin(), &[0])?;
    rustix::io::read(stdin(), &mut [0])?;
    forked.raise_loopback()?;
    if own_shared_memory {
        mount(c"tmpfs", c"/dev/shm", c"tmpfs", MountFlags::empty(), c"mode=1777")?;
    }
    Ok(())
}

fn hold(forked: &Forked) {
    while !forked.sleep(true, None) {
        while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
    }
    // The keepers are stopping their trees too. Group 1 stands for every other process in here.
    let since = Instant::now();
    while since.elapsed() < GRACE && process::test_kill_process_group(Pid::INIT).is_ok() {
        forked.sleep(false, Some(RECHECK));
    }
}
