//! One command from its start to its end. A thread of its own does all that may block.

use std::io::{self, ErrorKind, PipeReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::capture::Capture;
use super::outcome::Outcome;
use super::{Setup, blocked, shell_command};
use crate::output::head;
use crate::sandbox::{Kept, Report};
use crate::threads::{blocking, lock};
use crate::{Confinement, Grant, ToolContext, ToolOutput};

const UPDATE_EVERY: Duration = Duration::from_millis(100);
/// A process stuck in the kernel cannot be killed, and must not hold up the result.
const STOP_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) enum Stage {
    Running,
    Failed(String),
    /// The shell has exited, but not all that it started.
    Survived(ExitStatus),
    Gone(Option<ExitStatus>),
}

impl Stage {
    pub(super) fn shell_is_over(&self) -> bool {
        !matches!(self, Self::Running)
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::Gone(_))
    }
}

pub(super) enum Waited {
    Done,
    Cancelled,
}

/// Dropping it ends the command's tree.
pub(super) struct Running {
    shared: Arc<Shared>,
    stage: watch::Receiver<Stage>,
}

struct Shared {
    setup: Arc<Setup>,
    command: String,
    grant: Grant,
    /// To the keeper.
    line: UnixStream,
    capture: Mutex<Capture>,
    hidden: OnceLock<Vec<PathBuf>>,
}

impl Running {
    pub(super) fn start(setup: &Arc<Setup>, command: &str, grant: &Grant) -> io::Result<Self> {
        let (line, keepers_end) = UnixStream::pair()?;
        let (sender, stage) = watch::channel(Stage::Running);
        let shared = Arc::new(Shared {
            setup: setup.clone(),
            command: command.into(),
            grant: grant.clone(),
            line,
            capture: Mutex::default(),
            hidden: OnceLock::new(),
        });
        let running = Self { shared: shared.clone(), stage };
        std::thread::Builder::new().name("command".into()).spawn(move || {
            match shared.spawn(keepers_end) {
                Ok(kept) => shared.follow(kept, &sender),
                Err(why) => _ = sender.send(Stage::Failed(why)),
            }
        })?;
        Ok(running)
    }

    pub(super) fn stage(&self) -> Stage {
        self.stage.borrow().clone()
    }

    pub(super) fn title(&self) -> &str {
        head(self.shared.command.trim_start(), 1, 100).trim_end()
    }

    /// Waits for a stage, at most for `limit`, and shows the output's end meanwhile.
    pub(super) async fn watch(
        &self,
        limit: Duration,
        context: &ToolContext,
        until: fn(&Stage) -> bool,
    ) -> Waited {
        let mut stage = self.stage.clone();
        tokio::select! {
            biased;
            _ = timeout(limit, async { stage.wait_for(until).await.is_ok() }) => Waited::Done,
            () = context.cancel.cancelled() => Waited::Cancelled,
            () = self.show(context), if context.updates.is_some() => Waited::Done,
        }
    }

    async fn show(&self, context: &ToolContext) {
        let mut shown = 0;
        loop {
            sleep(UPDATE_EVERY).await;
            // The lock is held over writes to the disk, so it is taken off the runtime.
            let shared = self.shared.clone();
            let look = blocking(move || {
                let capture = lock(&shared.capture);
                Ok((capture.total(), capture.live()))
            });
            if let Ok((total, live)) = look.await
                && total != shown
            {
                shown = total;
                context.update(ToolOutput::text(live)).await;
            }
        }
    }

    pub(super) async fn stop(&self) {
        self.order_stop();
        let _ = timeout(STOP_PATIENCE, self.stage.clone().wait_for(Stage::is_over)).await;
    }

    fn order_stop(&self) {
        // It fails only if the keeper has gone, and the tree with it.
        let _ = self.shared.line.shutdown(Shutdown::Write);
    }

    /// The output since the last result, then notes, then the outcome.
    pub(super) async fn result(&self, outcome: Outcome) -> ToolOutput {
        let (shared, more_follows) = (self.shared.clone(), !self.stage().is_over());
        let result = blocking(move || {
            let excerpt = lock(&shared.capture).take(more_follows, &shared.setup.spills);
            let (mut text, is_error) = (excerpt.text, outcome.is_error());
            let hidden = shared.hidden.get().map_or(&[][..], Vec::as_slice);
            let blocked = blocked::note(&text, is_error, &shared.grant, hidden);
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            let notes = [outcome.note(), blocked, Some(outcome.to_string())];
            text += &notes.into_iter().flatten().collect::<Vec<_>>().join("\n");
            let mut details = outcome.details();
            if let Some(path) = excerpt.saved_in {
                details["fullOutputPath"] = path.to_string_lossy().into();
            }
            Ok(ToolOutput { is_error, details, ..ToolOutput::text(text) })
        });
        result.await.unwrap_or_else(ToolOutput::from)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.order_stop();
    }
}

impl Shared {
    fn spawn(&self, line: UnixStream) -> Result<Kept, String> {
        let Setup { workspace, settings, .. } = &*self.setup;
        if !workspace.cwd().is_dir() {
            return Err(format!("the working directory {} is gone", workspace.cwd().display()));
        }
        let mut command = shell_command(&self.command, workspace.cwd(), settings);
        let mut cell = None;
        if self.grant.confinement != Confinement::Unsandboxed {
            let sandbox = self.setup.sandbox().map_err(|why| format!("no sandbox: {why}"))?;
            let made = sandbox.cell(&self.grant, &mut command);
            let made = made.map_err(|error| format!("the sandbox failed: {error}"))?;
            self.hidden.get_or_init(|| made.hidden().to_vec());
            cell = Some(made);
        }
        // Finding the files to hide can take a while, in which the call may have been given up.
        let mut given_up = [PollFd::new(&line, PollFlags::IN)];
        if poll(&mut given_up, Some(&Timespec::default())) == Ok(1) {
            return Err("stopped before it started".into());
        }
        Kept::spawn(command, cell, line).map_err(|error| match error.kind() {
            ErrorKind::ArgumentListTooLong => "the command is too long; put it in a file".into(),
            _ => error.to_string(),
        })
    }

    /// Collects output until the tree is gone. The pipe's end says nothing: a survivor may hold it
    /// open, and a command may close it and go on.
    fn follow(&self, Kept { mut keeper, output }: Kept, stage: &watch::Sender<Stage>) {
        let mut buffer = vec![0; 1 << 16];
        let (mut open, mut status) = (true, None);
        loop {
            let mut ready =
                [PollFd::new(&self.line, PollFlags::IN), PollFd::new(&output, PollFlags::IN)];
            if poll(&mut ready[..1 + usize::from(open)], None).is_err() {
                continue;
            }
            let [reported, wrote] = ready.map(|one| !one.revents().is_empty());
            if !reported {
                open = !wrote || self.collect(&output, &mut buffer) > 0;
                continue;
            }
            let report = Report::read(&self.line).ok();
            // Only what is in the pipe now: a noisy survivor would never let it run dry.
            let mut waiting = rustix::io::ioctl_fionread(&output).unwrap_or(0) as usize;
            while waiting > 0 {
                let count = self.collect(&output, &mut buffer);
                waiting = if count == 0 { 0 } else { waiting.saturating_sub(count) };
            }
            status = report.map(|report| report.status).or(status);
            match report {
                Some(Report { status, survivors: true }) => _ = stage.send(Stage::Survived(status)),
                _ => break,
            }
        }
        let _ = stage.send(Stage::Gone(status));
        let _ = keeper.wait();
    }

    fn collect(&self, output: &PipeReader, buffer: &mut [u8]) -> usize {
        let count = rustix::io::retry_on_intr(|| rustix::io::read(output, &mut *buffer));
        let count = count.unwrap_or(0);
        lock(&self.capture).push(&buffer[..count], &self.setup.spills);
        count
    }
}
