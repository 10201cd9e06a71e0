//! The keeper: a process between the agent and a command's shell, which ends the command's tree.
//!
//! Orphans of the tree become its children. Its stdin is a socket to the agent, which the kernel
//! closes however the agent ends; that, or the agent shutting it down, is the order to stop.

use std::io::{self, PipeReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::Cell;
use super::forked::{Forked, before_exec};

/// Between SIGTERM and SIGKILL: enough for git to remove its lock, or make its half-built file.
pub(super) const GRACE: Duration = Duration::from_millis(300);
pub(super) const RECHECK: Duration = Duration::from_millis(10);

/// A command under its keeper.
pub(crate) struct Kept {
    pub(crate) keeper: Child,
    /// Its stdout and stderr, in the order written.
    pub(crate) output: PipeReader,
}

impl Kept {
    /// The other end of `line` gets one [`Report`], and its end of file once the tree is gone.
    pub(crate) fn spawn(
        mut command: Command,
        mut cell: Option<Cell>,
        line: UnixStream,
    ) -> io::Result<Self> {
        let (mut output, writer) = io::pipe()?;
        command.stdin(OwnedFd::from(line)).stdout(writer.try_clone()?).stderr(writer);
        before_exec(&mut command, move |forked| split(forked, cell.as_mut()));
        match command.spawn() {
            Ok(keeper) => Ok(Self { keeper, output }),
            Err(error) => {
                // Only a number comes back from a fork, so the step that failed names itself here.
                let mut step = vec![0; rustix::io::ioctl_fionread(&output)? as usize];
                output.read_exact(&mut step)?;
                Err(match String::from_utf8_lossy(&step) {
                    step if step.is_empty() => error,
                    step => io::Error::other(format!("cannot {step}: {error}")),
                })
            }
        }
    }
}

/// Starts a program that reads `input`, under a keeper and with no sandbox. `line` is as for
/// [`Kept::spawn`].
pub(crate) fn spawn_with_input(
    mut command: Command,
    input: PipeReader,
    line: UnixStream,
) -> io::Result<Child> {
    command.stdin(OwnedFd::from(line));
    before_exec(&mut command, move |forked| {
        split(forked, None)?;
        Ok(rustix::stdio::dup2_stdin(&input)?)
    });
    command.spawn()
}

/// How the shell ended.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Report {
    pub(crate) status: ExitStatus,
    /// Processes that it started are still running.
    pub(crate) survivors: bool,
}

impl Report {
    pub(crate) fn read(mut line: &UnixStream) -> io::Result<Self> {
        let mut bytes = [0; 5];
        line.read_exact(&mut bytes)?;
        let [status @ .., survivors] = bytes;
        let status = ExitStatus::from_raw(i32::from_ne_bytes(status));
        Ok(Self { status, survivors: survivors != 0 })
    }

    fn send(_: &Forked, status: i32, survivors: bool) {
        let [a, b, c, d] = status.to_ne_bytes();
        // If the agent is gone, the end of file on stdin says so.
        let _ = rustix::io::write(rustix::stdio::stdin(), &[a, b, c, d, survivors.into()]);
    }
}

/// Returns in the process that is to be the shell; its parent stays behind as the keeper.
fn split(forked: &Forked, mut cell: Option<&mut Cell>) -> io::Result<()> {
    forked.block_signals(true);
    #[cfg(target_os = "linux")]
    forked.become_anonymous();
    // Out of the agent's group, so that what kills that group leaves the keeper to clean up.
    process::setsid()?;
    if let Some(cell) = &mut cell {
        cell.enter(forked)?;
    }
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid()))?;
    if let Some(shell) = forked.fork()? {
        keep(forked, shell);
    }
    // A session with no terminal: `/dev/tty` cannot be opened, so nothing can ask for a password.
    process::setsid()?;
    let nothing = rustix::fs::open(c"/dev/null", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::stdio::dup2_stdin(nothing)?;
    if let Some(cell) = cell {
        cell.lock(forked)?;
    }
    #[cfg(target_os = "linux")]
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    forked.block_signals(false);
    Ok(())
}

fn keep(forked: &Forked, shell: Pid) -> ! {
    forked.close_from(1);
    let mut stopping: Option<Instant> = None;
    let mut shell_runs = true;
    loop {
        let mut status = None;
        let children = loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, ended))) if pid == shell && shell_runs => status = Some(ended),
                Ok(Some(_)) => {}
                Ok(None) => break true,
                Err(_) => break false,
            }
        };
        // Where orphans go to init instead, the process group is all there is to go by.
        let by_group = !cfg!(target_os = "linux");
        let survivors = children || by_group && process::test_kill_process_group(shell).is_ok();
        if let Some(status) = status {
            shell_runs = false;
            Report::send(forked, status.as_raw(), survivors);
        }
        if !survivors {
            forked.exit(0);
        }
        // Once the shell is reaped, its number may come to name a stranger's group.
        let group = (shell_runs || by_group).then_some(shell);
        match stopping {
            None if forked.sleep(true, by_group.then_some(GRACE)) => {
                stopping = Some(Instant::now());
                signal_tree(forked, group, Signal::TERM);
            }
            None => {}
            Some(since) => {
                if since.elapsed() >= GRACE {
                    signal_tree(forked, group, Signal::KILL);
                }
                forked.sleep(false, Some(RECHECK));
            }
        }
    }
}

/// Signals the group and the keeper's children. Their children are the keeper's in the next round.
fn signal_tree(_forked: &Forked, group: Option<Pid>, signal: Signal) {
    if let Some(group) = group {
        let _ = process::kill_process_group(group, signal);
    }
    #[cfg(target_os = "linux")]
    for_each_child(_forked, |child| match process::getpgid(Some(child)) {
        // A second SIGTERM makes many programs give up their cleaning.
        Ok(its_group) if Some(its_group) == group => {}
        Ok(its_group) if its_group == child => _ = process::kill_process_group(child, signal),
        _ => _ = process::kill_process(child, signal),
    });
}

#[cfg(target_os = "linux")]
fn for_each_child(_: &Forked, visit: impl Fn(Pid)) {
    use rustix::process::{WaitId, WaitIdOptions};

    let Ok(all) = rustix::fs::open(c"/proc", OFlags::DIRECTORY, Mode::empty()) else { return };
    let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
    let mut entries = rustix::fs::RawDir::new(all, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        let number = entry.file_name().to_str().ok().and_then(|name| name.parse().ok());
        // Only a child can be waited for, and its number is not reused until it has been.
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if let Some(pid) = number.and_then(Pid::from_raw)
            && process::waitid(WaitId::Pid(pid), peek).is_ok()
        {
            visit(pid);
        }
    }
}
