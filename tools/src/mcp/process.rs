//! A server's process, under a keeper that ends its whole tree however the agent ends.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use tokio::net::unix::pipe;
use tokio::sync::watch;

use crate::sandbox::{Report, spawn_with_input};

const KEPT_STDERR_BYTES: usize = 2_000;
const QUOTED_STDERR_CHARS: usize = 300;
/// The pipe's end comes a moment before the exit status.
const EXIT_PATIENCE: Duration = Duration::from_millis(500);

/// Dropping it ends the tree.
pub(super) struct Process {
    line: UnixStream,
    ending: watch::Receiver<Option<String>>,
}

impl Process {
    /// The process, its stdout and its stdin.
    pub(super) fn start(mut command: Command) -> io::Result<(Self, pipe::Receiver, pipe::Sender)> {
        let (line, keepers_end) = UnixStream::pair()?;
        let ((its_stdin, stdin), (stdout, its_stdout)) = (io::pipe()?, io::pipe()?);
        command.stdout(its_stdout).stderr(Stdio::piped());
        let mut keeper = spawn_with_input(command, its_stdin, keepers_end)?;

        let stderr = keeper.stderr.take();
        let thread = || std::thread::Builder::new().name("mcp".into());
        let last_words = thread().spawn(|| stderr.map(drain).unwrap_or_default())?;
        let (reports, (ended, ending)) = (line.try_clone()?, watch::channel(None));
        thread().spawn(move || {
            let status = Report::read(&reports).map(|report| report.status);
            // A launcher may exit and leave the server running; only a failure ends the rest.
            if status.as_ref().is_ok_and(|status| !status.success()) {
                let _ = reports.shutdown(Shutdown::Write);
            }
            let _ = keeper.wait();
            let status = status.map_or("killed".into(), |status| status.to_string());
            let said = last_words.join().unwrap_or_default();
            let colon = if said.is_empty() { "" } else { ": " };
            let _ = ended.send(Some(format!("it ended ({status}){colon}{said}")));
        })?;
        Ok((
            Self { line, ending },
            pipe::Receiver::from_owned_fd(stdout.into())?,
            pipe::Sender::from_owned_fd(stdin.into())?,
        ))
    }

    /// How it ended and the last that it logged, if it has ended.
    pub(super) async fn ending(&self) -> Option<String> {
        let mut ending = self.ending.clone();
        let ended = tokio::time::timeout(EXIT_PATIENCE, ending.wait_for(Option::is_some)).await;
        ended.ok()?.ok()?.clone()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It fails only if the keeper has gone, and the tree with it.
        let _ = self.line.shutdown(Shutdown::Write);
    }
}

/// Reads a log to its end, since a full pipe would stall the server, and gives its last words.
fn drain(mut log: impl Read) -> String {
    let (mut tail, mut buffer) = (Vec::new(), [0; 8192]);
    while let Ok(count @ 1..) = log.read(&mut buffer) {
        tail.extend(&buffer[..count]);
        tail.drain(..tail.len().saturating_sub(KEPT_STDERR_BYTES));
    }
    let tail = String::from_utf8_lossy(&tail);
    // Runtimes print a stack and their version after the line that says what went wrong.
    let error = tail.lines().rfind(|line| line.contains("Error:") || line.contains("error:"));
    let line = error.or_else(|| tail.lines().rfind(|line| !line.trim().is_empty()));
    line.unwrap_or_default().trim().chars().take(QUOTED_STDERR_CHARS).collect()
}
