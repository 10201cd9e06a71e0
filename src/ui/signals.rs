//! The signals that ask the process to end.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// The same on Linux and macOS.
const SIGXFSZ: i32 = 25;

pub(crate) struct Signals([Signal; 4]);

impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        // With a handler, a write past a file size limit fails like any other instead of killing us.
        drop(signal(SignalKind::from_raw(SIGXFSZ))?);
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
            signal(SignalKind::quit())?,
        ]))
    }

    pub(super) fn forget_interrupt(&mut self) {
        let [interrupt, ..] = &mut self.0;
        futures_util::FutureExt::now_or_never(interrupt.recv());
    }

    /// The first signal calls `cancel` and lets `work` tidy up; a second does not wait for that.
    pub(super) async fn unless_twice<T>(
        mut self,
        work: impl Future<Output = T>,
        cancel: impl FnOnce(),
    ) -> Option<T> {
        let twice = async {
            self.next().await;
            cancel();
            self.next().await;
        };
        tokio::select! {
            done = work => Some(done),
            () = twice => None,
        }
    }

    pub(super) async fn next(&mut self) {
        futures_util::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv())))
            .await;
    }
}
