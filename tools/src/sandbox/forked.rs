//! All of the crate's `unsafe`: forking, and the calls that only a forked process may make.
//!
//! A fork of a threaded program holds locks that nobody will release. So a function that takes a
//! [`Forked`] must not allocate, lock or panic: it makes system calls on data prepared earlier.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::time::Duration;

use rustix::process::{Pid, Resource, getrlimit};

/// Proof of being in a forked process, which has one thread and ends by `exec` or [`Self::exit`].
pub(super) struct Forked(());

/// Runs `hook` in the new process, before the program replaces it.
pub(super) fn before_exec(
    command: &mut Command,
    mut hook: impl FnMut(&Forked) -> io::Result<()> + Send + Sync + 'static,
) {
    // SAFETY: the hook takes a `Forked`, so it keeps to async-signal-safe calls.
    unsafe { command.pre_exec(move || hook(&Forked(()))) };
}

fn checked(result: impl Into<i64>) -> io::Result<i64> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn signal_set(full: bool) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: either call initialises the set.
    unsafe {
        if full {
            libc::sigfillset(set.as_mut_ptr())
        } else {
            libc::sigemptyset(set.as_mut_ptr())
        };
        set.assume_init()
    }
}

impl Forked {
    /// The child's id in the parent, `None` in the child.
    pub(super) fn fork(&self) -> io::Result<Option<Pid>> {
        // SAFETY: there is one thread, and the child is bound by the same rules.
        Ok(Pid::from_raw(checked(unsafe { libc::fork() })? as i32))
    }

    pub(super) fn exit(&self, status: i32) -> ! {
        // SAFETY: it runs no destructor or exit handler of the program that was copied.
        unsafe { libc::_exit(status) }
    }

    /// Blocks every signal, or none. The agent's handlers must never run in a copy of it.
    pub(super) fn block_signals(&self, block: bool) {
        // SAFETY: the set is initialised, and the old one is not asked for.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &signal_set(block), null_mut()) };
    }

    /// Sleeps until a child ends, the time is up or, if it is watched, stdin is readable. Returns
    /// whether it is. A child that ended while signals were blocked ends the sleep at once.
    pub(super) fn sleep(&self, watch_stdin: bool, limit: Option<Duration>) -> bool {
        extern "C" fn wake(_: libc::c_int) {}
        let limit = limit.map(|limit| libc::timespec {
            tv_sec: limit.as_secs() as _,
            tv_nsec: limit.subsec_nanos() as _,
        });
        let limit = limit.as_ref().map_or(null(), std::ptr::from_ref);
        let mut blocked = signal_set(true);
        // SAFETY: zeroes are a valid `sigaction` and an empty `fd_set`, every pointer is null or to
        // a local, and the handler does nothing.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = wake as extern "C" fn(libc::c_int) as usize;
            libc::sigaction(libc::SIGCHLD, &action, null_mut());
            libc::sigdelset(&mut blocked, libc::SIGCHLD);
            let mut readable: libc::fd_set = std::mem::zeroed();
            libc::FD_SET(0, &mut readable);
            let count = watch_stdin.into();
            libc::pselect(count, &mut readable, null_mut(), null_mut(), limit, &blocked) > 0
        }
    }

    /// Closes every descriptor from `first` up. The caller must end by [`Self::exit`], with no
    /// further use of what owned them.
    pub(super) fn close_from(&self, first: u32) {
        #[cfg(target_os = "linux")]
        // SAFETY: the owners of these descriptors are never used or dropped in this process.
        if unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) } == 0 {
            return;
        }
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 16);
        for descriptor in first..limit as u32 {
            // SAFETY: as above.
            unsafe { libc::close(descriptor as i32) };
        }
    }
}
